from torch_npu.dynamo._scopes import deterministic, limit_core_num

__all__ = ["deterministic", "limit_core_num"]
