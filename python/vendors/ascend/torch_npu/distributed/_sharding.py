"""Runs the vendor's fused operators on DTensors.

An operator keeps the sharding of its leading argument where each rank can compute its own part.
Along any other dimension of the mesh its arguments are replicated.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch.distributed.tensor import DTensor, Partial, Placement, Replicate, Shard

from cardless._torch import internals
from cardless._tracing.operators import by_name

Arguments = dict[str, Any]


class Split(NamedTuple):
    """How one call is divided along one dimension of the mesh. Whatever it omits is replicated."""

    dims: dict[str, int]  # The dimension along which each named argument is sharded.
    results: Sequence[Placement] = ()
    head_num: int | None = None  # The number of heads that each rank has.


# A rule gets the arguments, the leading one's sharded dimension and the number of ranks.
Rule = Callable[[Arguments, int, int], Split | None]


def _elementwise(given: Arguments, lead: str, dim: int, results: str) -> Split:
    """Shards each tensor that is not broadcast along `dim`.

    `results` names the argument that each result is shaped as. A result that is shaped as a
    broadcast one is its gradient, of which each rank has one term.
    """
    back = dim - given[lead].dim()
    dims = {
        name: value.dim() + back
        for name, value in given.items()
        if isinstance(value, torch.Tensor) and value.dim() >= -back and value.size(back) > 1
    }
    return Split(dims, [Shard(dims[n]) if n in dims else Partial() for n in results.split()])


def _norm(lead: str, results: str, given: Arguments, dim: int, ranks: int) -> Split | None:
    is_free = dim < given[lead].dim() - given["gamma"].dim()
    return _elementwise(given, lead, dim, results) if is_free else None


def _swiglu(given: Arguments, dim: int, ranks: int) -> Split | None:
    is_free = dim != given["dim"] % given["self"].dim()
    return _elementwise(given, "self", dim, "self") if is_free else None


def _rotary(results: str, given: Arguments, dim: int, ranks: int) -> Split | None:
    is_free = dim < given["self"].dim() - 1 and given.get("rotate") is None
    return _elementwise(given, "self", dim, results) if is_free else None


def _loss(given: Arguments, dim: int, ranks: int) -> Split | None:
    # A mean divides by the weight of all the targets, which no rank knows.
    if dim != 0 or given["reduction"] == "mean":
        return None
    dims = dict.fromkeys(["input", "log_prob", "target"], 0)
    if given["reduction"] == "none":
        return Split(dims | {"grad_loss": 0}, [Shard(0), Shard(0)])
    return Split(dims, [Partial(), Shard(0)] if "input" in given else [Shard(0)])


def _routing(results: Sequence[Placement], given: Arguments, dim: int, ranks: int) -> Split | None:
    """Tokens may go to any expert, so only their hidden dimension stays sharded."""
    rows = ["tokens", "grad", "permuted_tokens", "grad_unpermuted_tokens"]
    return Split(dict.fromkeys(rows, 1), results) if dim == 1 else None


def _attention(given: Arguments, dim: int, ranks: int) -> Split | None:
    layout, heads = given["input_layout"].upper(), given["head_num"]
    extras = ["pse", "padding_mask", "prefix", "sink", "dropout_mask"]
    if "B" not in layout or given["keep_prob"] != 1:
        return None
    if any(given.get(name) is not None for name in extras):
        return None
    key_heads = heads * given["key"].size(dim) // given["query"].size(dim)
    splits_heads = layout[dim] in "NH" and heads % ranks == key_heads % ranks == 0
    if layout[dim] != "B" and not splits_heads:
        return None
    # Masks and the statistics of the softmax are laid out as BNS, whatever the query's layout.
    other = int(splits_heads)
    dims = dict.fromkeys(["query", "key", "value", "dy", "attention_in"], dim)
    dims |= dict.fromkeys(["softmax_max", "softmax_sum"], other)
    if (mask := given["atten_mask"]) is not None and mask.dim() == 4 and mask.size(other) > 1:
        dims["atten_mask"] = other
    results = [Shard(dim), *[Shard(dim if "dy" in given else other)] * 2]
    return Split(dims, results, heads // ranks if splits_heads else None)


def _never(given: Arguments, dim: int, ranks: int) -> None:
    return None


_with = functools.partial
# This maps each operator to its leading argument and its rule.
_RULES: dict[str, tuple[str, Rule]] = {
    "npu_rms_norm": ("self", _with(_norm, "self", "self self")),
    "npu_rms_norm_backward": ("self", _with(_norm, "self", "self gamma")),
    "npu_add_rms_norm": ("x1", _with(_norm, "x1", "x1 x1 x1")),
    "npu_swiglu": ("self", _swiglu),
    "npu_swiglu_backward": ("self", _swiglu),
    "npu_rotary_mul": ("self", _with(_rotary, "self")),
    "npu_rotary_mul_backward": ("self", _with(_rotary, "self r1 r2")),
    "npu_cross_entropy_loss": ("input", _loss),
    "npu_cross_entropy_loss_backward": ("log_prob", _loss),
    "npu_moe_token_permute": ("tokens", _with(_routing, [Shard(1)])),
    "_npu_moe_token_permute_backward": ("grad", _with(_routing, [Shard(1)])),
    "npu_moe_token_unpermute": ("permuted_tokens", _with(_routing, [Shard(1)])),
    "npu_moe_token_unpermute_grad": ("permuted_tokens", _with(_routing, [Shard(1), Partial()])),
    "npu_fusion_attention": ("query", _attention),
    "npu_fusion_attention_grad": ("query", _attention),
    "npu_bmmV2": ("self", _never),
    "npu_conv2d": ("input", _never),
    "npu_conv2d_backward": ("input", _never),
    "npu_transpose": ("self", _never),
}


def _run(lead: str, rule: Rule, op: Any, args: Any, kwargs: Any) -> Any:
    given = by_name(op, args, kwargs)
    tensors = {name: value for name, value in given.items() if isinstance(value, torch.Tensor)}
    if plain := [name for name, value in tensors.items() if not isinstance(value, DTensor)]:
        raise RuntimeError(
            f"{op}: got mixed torch.Tensor and DTensor. Make `{plain[0]}` a DTensor too."
        )
    leader = given[lead]
    mesh, sizes = leader.device_mesh, list(leader.shape)
    splits: list[Split] = []
    heads: dict[str, int] = {}
    for ranks, placement in zip(mesh.shape, leader.placements, strict=True):
        split = None
        # The results' whole shapes follow from their parts only if those are equal.
        if ranks > 1 and type(placement) is Shard and sizes[placement.dim] % ranks == 0:
            split = rule(given, placement.dim, ranks)
        if split and split.head_num:
            # The rule has counted the heads as if no other dimension of the mesh divided them.
            split, heads = (None, heads) if heads else (split, {"head_num": split.head_num})
        if split:
            sizes[placement.dim] //= ranks
        splits.append(split or Split({}))

    def local(name: str) -> torch.Tensor:
        wanted = [Shard(s.dims[name]) if name in s.dims else Replicate() for s in splits]
        part: torch.Tensor = given[name].detach().redistribute(mesh, wanted).to_local()
        return part

    def whole(index: int, result: Any) -> Any:
        if not isinstance(result, torch.Tensor):
            return result
        placements = [s.results[index] if index < len(s.results) else Replicate() for s in splits]
        return DTensor.from_local(result, mesh, placements)

    with torch.no_grad():
        results = op(**given | {name: local(name) for name in tensors} | heads)
        if isinstance(results, torch.Tensor):
            return whole(0, results)
        return tuple(whole(index, result) for index, result in enumerate(results))


def handlers() -> dict[internals.OpOverload, Callable[..., Any]]:
    return {
        getattr(torch.ops.npu, name).default: functools.partial(_run, lead, rule)
        for name, (lead, rule) in _RULES.items()
    }
