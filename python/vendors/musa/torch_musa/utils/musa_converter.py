"""The command `musa-converter`."""

import sys

from _cardless_musa.converter import main

__all__ = ["main"]

if __name__ == "__main__":
    sys.exit(main())
