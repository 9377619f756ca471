"""Ports a folder of CUDA C++ to MUSA."""

import sys

from _cardless_musa.simple_porting import SimplePorting, main

__all__ = ["SimplePorting"]

if __name__ == "__main__":
    sys.exit(main())
