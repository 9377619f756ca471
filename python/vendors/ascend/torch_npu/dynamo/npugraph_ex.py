"""The vendor's wheel has `npugraph_ex` under this name too."""

import sys

import npugraph_ex

sys.modules[__name__] = npugraph_ex
