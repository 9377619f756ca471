"""The passes that `torch_npu.jit.optimize` applies."""
