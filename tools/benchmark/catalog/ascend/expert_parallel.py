"""Routing tokens to experts on other ranks. The operators that communicate have one rank."""

from typing import Any

import torch
from torch import Tensor, distributed

from catalog.ascend.entry import differentiable, floats, forward_only, npu, with_options
from catalog.ascend.products import lone_gloo_group, lone_group
from catalog.entry import Draw
from catalog.products import factors

EXPERTS, CHOICES, COPIES = 8, 2, 3


def exchanged(rows: Tensor) -> Tensor:
    distributed.all_to_all_single(arrived := torch.empty_like(rows), rows, group=lone_gloo_group())
    return arrived


def routed_tokens(d: Draw) -> list[Tensor]:
    """Tokens, and the distinct experts of each."""
    x = d.normal(tokens := d.size(4, 256), d.size(32, 2048, multiple=32))
    return [x, d.integers(1 << 20, tokens, EXPERTS).argsort()[:, :CHOICES].int()]


def dispatch(x: Tensor, experts: Tensor) -> Any:
    return npu.npu_moe_distribute_dispatch_v2(x, experts, lone_group(), 1, 0, EXPERTS)[0]


def dispatched(x: Tensor, experts: Tensor) -> Tensor:
    return exchanged(x[experts.flatten().argsort(stable=True) // CHOICES])


def expert_outputs(d: Draw) -> list[Tensor]:
    x, experts = routed_tokens(d)
    rows = d.normal(experts.numel(), x.shape[1])
    ends = experts.flatten().bincount(minlength=EXPERTS).cumsum(0).int()
    # cardless works the routes out from `experts`, and reads no assisting information.
    assists = torch.zeros(128 * len(rows), dtype=torch.int32)
    return [rows, experts, assists, ends, floats(d, 0, 1, *experts.shape)]


def combine(*tensors: Tensor) -> Any:
    return npu.npu_moe_distribute_combine_v2(*tensors, lone_group(), 1, 0, EXPERTS)


def combined(
    rows: Tensor, experts: Tensor, _assists: Tensor, _ends: Tensor, weights: Tensor
) -> Tensor:
    slots = experts.flatten().argsort(stable=True).argsort().view_as(experts)
    return (exchanged(rows)[slots] * weights[..., None]).sum(1).to(rows.dtype)


def mapped_tokens(d: Draw) -> list[Tensor]:
    return [d.normal(), d.integers(1 << 20, d.rows, EXPERTS).argsort() < CHOICES]


def permute(x: Tensor, flags: Tensor) -> Any:
    return npu.npu_moe_token_permute_with_routing_map(x, flags, num_out_tokens=CHOICES * len(x))[0]


def redundant_experts(d: Draw) -> list[Tensor]:
    """Each row of the table has an expert's number of copies, and then the copies."""
    counts, copies = d.integers(COPIES, EXPERTS, 1) + 1, d.integers(64, EXPERTS, COPIES)
    experts = d.integers(EXPERTS, d.size(4, 400), CHOICES)
    return [experts.int(), torch.cat([counts, copies], 1).int()]


def copies_in_turn(experts: Tensor, table: Tensor) -> Tensor:
    return table[experts, 1 + torch.arange(len(experts))[:, None] % table[experts, 0]]


OPERATORS = [
    forward_only(
        "npu_matmul_all_to_all",
        factors,
        lambda a, b: exchanged(a @ b),
        lambda a, b: npu.npu_matmul_all_to_all(a, b, lone_group(), 1),
    ),
    forward_only("npu_moe_distribute_dispatch_v2", routed_tokens, dispatched, dispatch),
    forward_only("npu_moe_distribute_combine_v2", expert_outputs, combined, combine),
    differentiable(
        "npu_moe_token_permute_with_routing_map",
        mapped_tokens,
        lambda x, flags: x[flags.T.nonzero()[:, 1]],
        permute,
    ),
    forward_only(
        "npu_moe_update_expert",
        redundant_experts,
        copies_in_turn,
        with_options("npu_moe_update_expert", balance_mode=1),
    ),
]
