"""Where files go that users do not ask for."""

from __future__ import annotations

import contextlib
import os
import tempfile
from pathlib import Path

from platformdirs import user_cache_path

_NAME = "nuplan-mdiff-planner"


def private_folder(name: str) -> Path:
    """In the user's cache folder. Containers and cluster jobs may have no home, and get a temporary one."""
    with contextlib.suppress(OSError, RuntimeError):
        folder = user_cache_path(_NAME) / name
        if folder.is_absolute():
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
            return folder
    own = Path(tempfile.gettempdir(), f"{_NAME}-{os.getuid()}")
    own.mkdir(mode=0o700, exist_ok=True)
    if own.lstat().st_uid != os.getuid() or own.lstat().st_mode & 0o022:  # compiled code is loaded from it
        raise PermissionError(f"others can write to {own}: set XDG_CACHE_HOME to a folder of your own")
    (own / name).mkdir(exist_ok=True)
    return own / name
