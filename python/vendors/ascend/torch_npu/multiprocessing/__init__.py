"""`torch_npu.multiprocessing`."""

from torch_npu.multiprocessing import reductions

__all__ = ["reductions"]
