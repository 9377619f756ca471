"""The command `musa-converter`."""

import sys

from cardless._porting.converter import main

__all__ = ["main"]

if __name__ == "__main__":
    sys.exit(main())
