"""The module in which the vendor defines `get_soc_version` and the switches of attention."""

from torch_npu.npu._chip import get_soc_version  # noqa: F401
from torch_npu.npu.backends import *  # noqa: F403
