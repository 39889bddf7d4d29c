"""`python -m pytest_gpuperf` is the `gpuperf` command, where that is not installed."""

import sys

from .cli import main

if __name__ == "__main__":
    sys.exit(main())
