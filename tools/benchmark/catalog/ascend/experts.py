"""Routing in a mixture of experts, and sampling."""

from typing import Any

import torch
from torch import Tensor

from catalog.ascend.entry import atb, differentiable, floats, forward_only, npu, with_options
from catalog.entry import Draw

EXPERTS, CHOSEN, GROUPS = 64, 4, 8


def logits(d: Draw) -> Tensor:
    """A row's values all differ, even in bfloat16 and after a sigmoid, so there are no ties."""
    ranks = d.integers(1 << 20, d.size(4, 4000), EXPERTS).argsort()
    return (ranks / 32 - 2).to(d.dtype).requires_grad_()


def sigmoid_gate(x: Tensor, count: int) -> list[Tensor]:
    weights, experts = x.sigmoid().topk(count)
    return [weights / weights.sum(1, keepdim=True), experts]


def best_groups(x: Tensor) -> Tensor:
    grouped = x.unflatten(1, (GROUPS, -1))
    best = grouped.amax(2).topk(CHOSEN).indices
    kept = torch.zeros(grouped.shape[:2], dtype=torch.bool).scatter_(1, best, True)
    return torch.flatten(grouped * kept[..., None], 1)


def group_topk(x: Tensor) -> Tensor:
    """The operator works in place, and its zeros would win the next call."""
    copy = x.clone()
    atb._npu_group_topk(copy, CHOSEN, GROUPS, 1)
    return copy


def choices(d: Draw) -> list[Tensor]:
    tokens = d.size(4, 400)
    return [d.normal(tokens, d.columns), d.integers(EXPERTS, tokens, CHOSEN).int()]


def permute(x: Tensor, experts: Tensor) -> list[Tensor]:
    order = experts.flatten().argsort(stable=True)
    return [x.index_select(0, order // CHOSEN), order.argsort()]


def numbered_choices(d: Draw) -> list[Any]:
    x, experts = choices(d)
    return [x, torch.arange(experts.numel()).int().view(CHOSEN, -1).T.contiguous(), experts, len(x)]


def init_routing(x: Tensor, numbers: Tensor, experts: Tensor, tokens: int) -> list[Tensor]:
    ordered, order = experts.flatten().sort(stable=True)
    sources = numbers.flatten()[order]
    return [x.index_select(0, sources % tokens), sources.argsort(), ordered]


def routed(d: Draw) -> list[Tensor]:
    """The experts' results, each choice's row among those, and each choice's weight."""
    tokens = d.size(4, 400)
    rows = d.normal(tokens * CHOSEN, d.columns)
    return [rows, d.permutation(len(rows)).int(), d.uniform(0, 1, tokens, CHOSEN)]


def unpermute(rows: Tensor, slots: Tensor, weights: Tensor) -> Tensor:
    return torch.sum(
        rows.index_select(0, slots).unflatten(0, weights.shape) * weights[..., None], 1
    )


def finalize_routing(rows: Tensor, slots: Tensor, weights: Tensor) -> Any:
    return npu.npu_moe_finalize_routing(rows, None, None, None, weights, slots, None, 2)


def received(d: Draw) -> list[Tensor]:
    counts = d.integers(d.size(2, 40), 4, 16) + 1
    return [d.normal(int(counts.sum()), d.columns), counts]


def re_routing(tokens: Tensor, counts: Tensor) -> Tensor:
    experts = torch.arange(counts.shape[1]).repeat(len(counts)).repeat_interleave(counts.flatten())
    return tokens.index_select(0, experts.argsort(stable=True))


def sampling(d: Draw) -> list[Tensor]:
    batch = d.size(2, 4)
    share = floats(d, 0.8, 0.95, batch).to(d.dtype)
    return [d.normal(batch, d.size(99, 30000)), share, d.integers(40, batch).int() + 10]


def top_k_top_p(x: Tensor, share: Tensor, count: Tensor) -> Tensor:
    ordered, order = x.sort(stable=True)
    least = ordered.gather(1, x.shape[1] - count.long()[:, None])
    ordered.masked_fill_(ordered < least, -torch.inf)
    dropped = ordered.softmax(1, torch.float32).cumsum(1) <= 1 - share.float()[:, None]
    return torch.empty_like(x).scatter_(1, order, ordered.masked_fill_(dropped, -torch.inf))


OPERATORS = [
    differentiable(
        "npu_moe_gating_top_k",
        lambda d: [logits(d), CHOSEN],
        sigmoid_gate,
        with_options("npu_moe_gating_top_k", norm_type=1, out_flag=True),
    ),
    forward_only(
        "npu_moe_gating_top_k_softmax",
        lambda d: [logits(d), None, CHOSEN],
        lambda x, _, count: x.softmax(1).topk(count),
    ),
    forward_only("_npu_group_topk", lambda d: [logits(d)], best_groups, group_topk),
    differentiable("npu_moe_token_permute", choices, permute),
    differentiable("npu_moe_token_unpermute", routed, unpermute),
    forward_only("npu_moe_init_routing", numbered_choices, init_routing),
    forward_only(
        "npu_moe_init_routing_v2",
        choices,
        permute,
        with_options("npu_moe_init_routing_v2", expert_num=EXPERTS),
    ),
    forward_only("npu_moe_finalize_routing", routed, unpermute, finalize_routing),
    forward_only(
        "npu_moe_compute_expert_tokens",
        lambda d: [d.integers(EXPERTS, d.size(16, 100_000)).int().sort().values, EXPERTS],
        lambda experts, count: experts.bincount(minlength=count).cumsum(0),
    ),
    forward_only("npu_moe_re_routing", received, re_routing),
    forward_only("npu_top_k_top_p", sampling, top_k_top_p),
]
