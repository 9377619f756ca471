"""What `torch.compile` cannot tell from the schemas of the vendor's operators."""

from typing import Any

import torch

from cardless._compile import device_calls, writes

_FIRST = torch.ops.npu.npu_fusion_attention.default
_SECOND = torch.ops.npu.npu_fusion_attention_v2.default
_THIRD = torch.ops.npu.npu_fusion_attention_v3.default
_PARAMETERS = tuple(parameter.name for parameter in _FIRST._schema.arguments)


def _fusion_attention(*args: Any, **kwargs: Any) -> Any:
    """With dropout it is the third version, whose seed and offset are tensors."""
    given = dict(zip(_PARAMETERS, args, strict=False)) | kwargs
    if given.get("keep_prob", 1) == 1 or given.get("dropout_mask") is not None:
        return _FIRST(*args, **kwargs)
    for name in ("dropout_mask", "seed", "offset"):
        given.pop(name, None)
    for name in ("actual_seq_qlen", "actual_seq_kvlen"):
        if given.get(name) is not None:
            given[name] = torch.tensor(given[name], device="cpu")
    return (*_THIRD(**given), None)


@torch.compiler.disable(  # type: ignore[untyped-decorator]
    reason="npu_fusion_attention_v2 returns its dropout's seed as an int, which a graph cannot."
)
def _second_with_dropout(*args: Any, **kwargs: Any) -> Any:
    return _SECOND(*args, **kwargs)


def _fusion_attention_v2(*args: Any, **kwargs: Any) -> Any:
    return (_SECOND if kwargs.get("keep_prob", 1) == 1 else _second_with_dropout)(*args, **kwargs)


device_calls.substitute(_FIRST.overloadpacket, _fusion_attention)
device_calls.substitute(_SECOND.overloadpacket, _fusion_attention_v2)
writes.declare("atb::_npu_group_topk", ("self",))
writes.declare("npu::npu_apply_rotary_pos_emb", ("query", "key"))
writes.declare("npu::npu_kv_rmsnorm_rope_cache", ("k_cache", "ckv_cache"))
