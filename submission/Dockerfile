# Build from the repository's root; docs/submission.md has the commands.
ARG DEVKIT_IMAGE
FROM ${DEVKIT_IMAGE}

# The environment's own programs come first, which saves the start-up time of `conda run`.
ARG ENVIRONMENT=/opt/conda/envs/nuplan
ENV PATH=${ENVIRONMENT}/bin:${PATH}
SHELL ["/bin/bash", "-euo", "pipefail", "-c"]

# The planner needs torch 2, and the devkit's image has 1.9. The simulator sends pickles, so NumPy must not change.
RUN python -m pip freeze | grep -i '^numpy==' > /tmp/constraints.txt \
    && python -m pip install --no-cache-dir --constraint /tmp/constraints.txt torch==2.0.1 torchvision==0.15.2

COPY setup.cfg pyproject.toml README.md LICENSE /tmp/mdiff/
COPY checkpoints /tmp/mdiff/checkpoints
COPY config /tmp/mdiff/config
COPY hydra_plugins /tmp/mdiff/hydra_plugins
COPY nuplan_mdiff_planner /tmp/mdiff/nuplan_mdiff_planner
COPY simulator_accel /tmp/mdiff/simulator_accel
COPY training /tmp/mdiff/training
# Numba drops a cached kernel if its source's date changes, and exporting a layer rounds dates to whole seconds.
RUN python -m pip install --no-cache-dir --constraint /tmp/constraints.txt /tmp/mdiff \
    && find "${ENVIRONMENT}"/lib/python*/site-packages/simulator_accel -name '*.py' -exec touch -d 2020-01-01 {} +

# Numba's cache is keyed on the CPU, so kernels are compiled for any CPU of this architecture.
# NumPy 1.23 picks a faulty OpenBLAS kernel on some Xeons, and Haswell's is sound.
ENV NUMBA_CPU_NAME=generic \
    NUMBA_CACHE_DIR=/opt/mdiff/kernels \
    OPENBLAS_CORETYPE=Haswell \
    OMP_NUM_THREADS=1 \
    AWS_EC2_METADATA_DISABLED=true

ARG CHECKPOINT=checkpoints/default.safetensors
ARG SETTINGS=""
COPY ${CHECKPOINT} /opt/mdiff/weights.safetensors
ENV MDIFF_SETTINGS="checkpoint=/opt/mdiff/weights.safetensors ${SETTINGS}"
RUN python -m nuplan_mdiff_planner.devkit.submission --compile-only ${MDIFF_SETTINGS}

# The devkit's compose file starts this path, whatever the image's own command is.
COPY submission/entrypoint.sh /nuplan_devkit/nuplan/entrypoint_submission.sh
CMD ["/nuplan_devkit/nuplan/entrypoint_submission.sh"]
