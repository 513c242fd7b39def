"""Guards against a NumPy that multiplies matrices wrongly."""

import functools

import numpy as np


@functools.cache
def check_numpy() -> None:
    """The devkit pins NumPy 1.23, whose OpenBLAS fails on some Xeons. Its tracker then ruins scores silently."""
    matrix = np.random.default_rng(0).standard_normal((160, 80))
    for left, right in ((matrix.T, matrix), (matrix[:80], matrix.T.copy()), (matrix[:80], matrix.T)):
        if not np.allclose(left @ right, (left[:, :, None] * right).sum(axis=1)):
            raise ValueError(
                f"NumPy {np.__version__} multiplies matrices wrongly on this CPU: "
                "install numpy>=1.24, or set OPENBLAS_CORETYPE=Haswell"
            )
