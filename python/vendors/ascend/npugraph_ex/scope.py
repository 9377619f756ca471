from torch_npu.dynamo._scopes import limit_core_num

__all__ = ["limit_core_num"]
