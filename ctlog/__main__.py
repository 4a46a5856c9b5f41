"""The entry point of `python -m ctlog`."""

import sys

from ctlog.cli import main

if __name__ == "__main__":
    sys.exit(main())
