"""Numba's disk cache, with a small function in place of a kernel."""

import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import numba
import pytest
from filelock import FileLock

from simulator_accel.kernel_cache import cached_jit


def double(value):
    return 2 * value


@pytest.fixture(autouse=True)
def _own_folder(monkeypatch, tmp_path):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))


def loads_from_disk():
    compiled = cached_jit(double)
    assert compiled(21) == 42
    return bool(compiled.stats.cache_hits)


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize("damage", [lambda data: data[:30], lambda data: data[:150] + bytes(50) + data[200:]])
def test_a_damaged_file_is_compiled_again(tmp_path, suffix, damage):
    assert [loads_from_disk(), loads_from_disk()] == [False, True]
    (path,) = tmp_path.rglob(f"*.{suffix}")
    path.write_bytes(damage(path.read_bytes()))
    assert [loads_from_disk(), loads_from_disk()] == [False, True]


def test_a_process_waits_for_the_one_that_is_compiling(tmp_path):
    loads_from_disk()
    with ThreadPoolExecutor() as pool:
        with FileLock(next(tmp_path.rglob("*.sha256")).with_suffix(".lock")):
            waiting = pool.submit(loads_from_disk)
            time.sleep(0.3)
            assert not waiting.done()
        assert waiting.result()


def test_a_read_only_install_without_a_home_uses_a_temporary_folder(tmp_path, monkeypatch):
    """Files stand where the folders would be, which stops even root."""
    source = shutil.copyfile(__file__, tmp_path / "installed.py")
    for name in ("__pycache__", "home"):
        (tmp_path / name).touch()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr(double, "__code__", double.__code__.replace(co_filename=str(source)))
    assert [loads_from_disk(), loads_from_disk()] == [False, True]
    assert any(tmp_path.glob(f"nuplan-mdiff-planner-{os.getuid()}/kernels/*/*.nbc"))
