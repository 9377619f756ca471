from typing import Any

from torch_npu.jit.fusion_pass.fast_gelu import fast_gelu_pass

__all__ = ["optimize"]


def optimize(jit_mod: Any) -> None:
    """Applies the vendor's passes to a scripted or traced function or module, in place."""
    fast_gelu_pass(jit_mod)
