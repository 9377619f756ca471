from torch_npu.profiler.profiler import supported_activities

__all__ = ["supported_activities"]
