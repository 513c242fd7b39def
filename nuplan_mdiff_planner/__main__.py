"""`mdiff` as a module, which is what `torchrun -m` starts."""

import sys

from .cli import main

if __name__ == "__main__":
    sys.exit(main())
