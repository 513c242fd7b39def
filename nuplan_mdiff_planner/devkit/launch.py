"""Runs one of the devkit's scripts, unmodified: `python -m nuplan_mdiff_planner.devkit.launch SCRIPT [ARGUMENT...]`.

The devkit needs Hydra 1.3 or earlier. One of Hydra's help texts is not a string, which argparse refuses from
Python 3.14 on, so the scripts cannot start there by themselves.
"""

from __future__ import annotations

import argparse
import runpy
import sys

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("script")
    parser.add_argument("arguments", nargs=argparse.REMAINDER)
    script = parser.parse_args().script
    argparse.ArgumentParser._check_help = lambda *_: None  # type: ignore[attr-defined]
    del sys.argv[0]
    runpy.run_path(script, run_name="__main__")
