"""`torch_npu.jit`, which rewrites TorchScript graphs to use the vendor's operators."""

from torch_npu.jit.register_fusion_pattern import optimize

__all__ = ["optimize"]
