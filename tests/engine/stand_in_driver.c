/* A stand-in for NVIDIA's driver library. It has one H100, runs nothing, and notes the latest launch. */
#include <stdint.h>
#include <string.h>

int version = 13000;
int64_t launched[5]; /* blocks, threads, stream, the count, and the last word of a table of four */

static int succeed(void) { return 0; }
static int give_zero(int *value) { *value = 0; return 0; }
static int give_one(int *value) { *value = 1; return 0; }
static int give_handle(void **handle) { *handle = &version; return 0; }
static int give_library(void **handle) { static char libraries[64], loaded; *handle = libraries + loaded++ % 64; return 0; }
static int give_context(void *stream, void **context) { return give_handle(context); }
static int give_name(char *name) { strcpy(name, "H100"); return 0; }
static int give_attribute(int *value, int which) { *value = which == 75 ? 9 : which != 76; return 0; } /* 9.0 */
int cuDriverGetVersion(int *value) { *value = version; return 0; }
int cuInit(void) { return 0; }

struct config { unsigned grid[3], block[3], shared; int64_t stream; };

static int launch(struct config *config, void *kernel, int64_t **parameters) {
    int64_t seen[] = {config->grid[0], config->block[0], config->stream, *parameters[0], ((int64_t *)*parameters[1])[3]};
    memcpy(launched, seen, sizeof seen);
    return 0;
}

static const struct { const char *name; void *function; } ANSWERS[] = {
    {"cuCtxGetCurrent", give_handle},         {"cuCtxGetDevice", give_zero},
    {"cuCtxPopCurrent", give_handle},         {"cuDeviceGet", give_zero},
    {"cuDeviceGetAttribute", give_attribute}, {"cuDeviceGetCount", give_one},
    {"cuDeviceGetName", give_name},           {"cuDevicePrimaryCtxRetain", give_handle},
    {"cuDriverGetVersion", cuDriverGetVersion}, {"cuKernelGetAttribute", give_one},
    {"cuKernelGetFunction", give_handle},     {"cuLaunchKernelEx", launch},
    {"cuLibraryGetKernel", give_handle},      {"cuLibraryGetModule", give_handle},
    {"cuLibraryLoadData", give_library},      {"cuStreamGetCtx", give_context},
};

int cuGetProcAddress_v2(const char *name, void **function, int wanted, uint64_t flags, int *status) {
    *function = succeed;
    for (size_t i = 0; i < sizeof ANSWERS / sizeof *ANSWERS; i++)
        if (!strcmp(name, ANSWERS[i].name)) *function = ANSWERS[i].function;
    return status ? give_zero(status) : 0;
}
