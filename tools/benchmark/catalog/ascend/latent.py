"""The prologs of latent attention, attention that stores its scores, and a step of decoding."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from catalog.ascend.attention import HEADS, PAGE, SCALE, attend
from catalog.ascend.entry import atb, dynamic_levels, floats, forward_only, npu, rms_norm
from catalog.ascend.layers import rotate, rotate_interleaved
from catalog.entry import Draw

# The features of a compressed query and key, and of a head's two parts.
RANK, LATENT, PLAIN, ROTARY = 1536, 512, 128, 64
EPSILON = 1e-5
# The heads, the features of each, and the tokens of a sequence in a whole layer of attention.
LAYER_HEADS, LAYER_WIDTH, LAYER_TOKENS = 16, 16, 32


def scored(d: Draw) -> list[Tensor]:
    batch, tokens = d.size(2, 4), d.size(16, 200, multiple=16)
    return [d.normal(batch, HEADS, tokens, width) for width in (64, 64, 64, tokens)]


def attend_and_merge(query: Tensor, key: Tensor, value: Tensor, bias: Tensor) -> Tensor:
    return attend(query, key, value, bias).transpose(1, 2).flatten(2).flatten(0, 1)


def pairs(d: Draw) -> list[Tensor]:
    nodes = d.size(16, 32, multiple=16)
    return [d.normal(1, 2, nodes, nodes, 32) for _ in range(5)]


def attend_to_pivots(
    query: Tensor, key_ij: Tensor, value_ij: Tensor, key_jk: Tensor, value_jk: Tensor
) -> Tensor:
    scores = query @ key_ij.mT + torch.einsum("bhikd,bhjkd->bhikj", query, key_jk)
    weights = (scores * SCALE).softmax(-1)
    return weights @ value_ij + torch.einsum("bhikj,bhjkd->bhikd", weights, value_jk)


def floyd_attention(*tensors: Tensor) -> Any:
    return npu.npu_fused_floyd_attention(*tensors, scale_value=SCALE)[2]


def layer(d: Draw) -> list[Tensor]:
    """Three inputs, their weights, a bias of the scores, the last weight, and four biases."""
    batch, width = d.size(2, 32), LAYER_HEADS * LAYER_WIDTH
    inputs = [d.normal(batch * LAYER_TOKENS, width) for _ in range(3)]
    *weights, last = (d.normal(width, width, scale=width**-0.5) for _ in range(4))
    mask = d.normal(batch, LAYER_HEADS, LAYER_TOKENS, LAYER_TOKENS)
    return [*inputs, *weights, mask, last, *(d.normal(width) for _ in range(4))]


def attend_and_project(*tensors: Tensor) -> Tensor:
    inputs, weights, (mask, last), biases = tensors[:3], tensors[3:6], tensors[6:8], tensors[8:]
    query, key, value = (
        functional.linear(*operands)
        .view(-1, LAYER_TOKENS, LAYER_HEADS, LAYER_WIDTH)
        .transpose(1, 2)
        for operands in zip(inputs, weights, biases[:3], strict=True)
    )
    heads = functional.scaled_dot_product_attention(query, key, value, mask)
    return functional.linear(heads.transpose(1, 2).flatten(2).flatten(0, 1), last, biases[3])


def multi_head_attention(*tensors: Tensor) -> Any:
    sizes = LAYER_HEADS, LAYER_WIDTH, LAYER_TOKENS, LAYER_TOKENS
    return npu.npu_multi_head_attention(*tensors, None, *sizes, 0.0, True)[0]


def drafts(d: Draw) -> list[Tensor]:
    """Each sequence has one draft, which was accepted."""
    batch, count = d.size(3, 200), 4
    positions = d.integers(count * PAGE - 2, 2 * batch)
    table = d.permutation(batch * count).view(batch, count)
    accepted = torch.ones(batch, dtype=torch.int64)
    return [d.integers(999, batch, 2), positions, table, d.integers(999, batch, 1), accepted]


def advanced(
    sampled: Tensor, positions: Tensor, table: Tensor, draft: Tensor, accepted: Tensor
) -> list[Tensor]:
    at = positions.view(-1, 2) + accepted[:, None] + 1
    tokens = torch.cat([sampled[:, -1:], draft], 1)
    return [
        x.flatten() for x in (tokens, at, at + 1, table.gather(1, at // PAGE) * PAGE + at % PAGE)
    ]


def advance_step(
    sampled: Tensor, positions: Tensor, table: Tensor, draft: Tensor, accepted: Tensor
) -> list[Tensor]:
    """The operator works in place, so repeated calls would move the positions off the table."""
    tokens, at, lengths, slots = (positions.clone() for _ in range(4))
    sizes = len(table), len(table), PAGE
    npu.npu_advance_step_flashattn(
        tokens, sampled, at, lengths, slots, table, *sizes, spec_token=draft, accepted_num=accepted
    )
    return [tokens, at, lengths, slots]


def empty_slots(d: Draw, tokens: int) -> tuple[Tensor, list[Tensor]]:
    """A slot for each token, and the two caches."""
    count = tokens // PAGE + 1
    caches = [d.normal(count, PAGE, 1, width) for width in (LATENT, ROTARY)]
    return d.permutation(count * PAGE)[:tokens], caches


def stored(cache: Tensor, slots: Tensor, entries: Tensor) -> Tensor:
    return cache.flatten(0, 2).index_copy(0, slots.long(), entries.to(cache.dtype)).view_as(cache)


def hidden_states(d: Draw) -> list[Tensor]:
    tokens, width = d.size(4, 32), d.size(64, 2048, multiple=32)
    shapes = (width, RANK), (RANK, HEADS * (PLAIN + ROTARY)), (HEADS, PLAIN, LATENT)
    weights = [d.normal(*s, scale=s[-2] ** -0.5) for s in (*shapes, (width, LATENT + ROTARY))]
    angles = [d.uniform(-1, 1, tokens, ROTARY) for _ in range(2)]
    slots, caches = empty_slots(d, tokens)
    gammas = [d.uniform(0.5, 1.5, size) for size in (RANK, LATENT)]
    return [d.normal(tokens, width), *weights, *gammas, *angles, slots, *caches]


def prolog(*tensors: Tensor) -> list[Tensor]:
    x, down, up, absorbing, down_kv, gamma_q, gamma_kv, sin, cos, slots, latents, ropes = tensors
    heads = (rms_norm(x @ down, gamma_q, EPSILON) @ up).unflatten(1, (HEADS, -1))
    latent, rope = (x @ down_kv).split([LATENT, ROTARY], 1)
    return [
        torch.einsum("thd,hdl->thl", heads[..., :PLAIN], absorbing),
        rotate_interleaved(heads[..., PLAIN:], cos[:, None], sin[:, None]),
        stored(latents, slots, rms_norm(latent, gamma_kv, EPSILON)),
        stored(ropes, slots, rotate_interleaved(rope, cos, sin)),
    ]


def int8_stage(d: Draw, depth: int, columns: int) -> list[Tensor]:
    """The gain and the shift of a norm, and a weight with its scales."""
    weight = (d.integers(255, columns, depth) - 127).char()
    scales = floats(d, 0.01, 0.02, columns) * depth**-0.5
    return [d.uniform(0.5, 1.5, depth), d.normal(depth, scale=0.1), weight, scales]


def int8_hidden_states(d: Draw) -> list[Tensor]:
    tokens, width = d.size(4, 32), d.size(64, 2048, multiple=32)
    first = int8_stage(d, width, LATENT + ROTARY + RANK)
    second = int8_stage(d, RANK, HEADS * (PLAIN + ROTARY))
    angles = [d.uniform(-1, 1, tokens, ROTARY) for _ in range(2)]
    gamma, absorbing = d.uniform(0.5, 1.5, LATENT), d.normal(HEADS, PLAIN, LATENT, scale=0.1)
    slots, caches = empty_slots(d, tokens)
    x = d.normal(tokens, width)
    return [x, *first, *second, gamma, *angles, absorbing, *caches, slots.int()]


def project_in_int8(x: Tensor, *stage: Tensor) -> Tensor:
    gain, shift, weight, scales = stage
    codes, steps = dynamic_levels(rms_norm(x.float(), gain, EPSILON) + shift)
    return (codes.float() @ weight.float().T * steps[:, None] * scales).to(x.dtype)


def preprocess(x: Tensor, *tensors: Tensor) -> list[Tensor]:
    gamma, cos, sin, absorbing, latents, ropes, slots = tensors[8:]
    latent, rope, low = project_in_int8(x, *tensors[:4]).split([LATENT, ROTARY, RANK], 1)
    heads = project_in_int8(low, *tensors[4:8]).unflatten(1, (HEADS, -1))
    return [
        torch.einsum("thd,hdl->thl", heads[..., :PLAIN], absorbing),
        stored(latents, slots, rms_norm(latent, gamma, EPSILON)),
        rotate(heads[..., PLAIN:], cos[:, None], sin[:, None]),
        stored(ropes, slots, rotate(rope, cos, sin)),
    ]


OPERATORS = [
    forward_only(
        "npu_fused_attention_score",
        scored,
        attend_and_merge,
        lambda *given: npu.npu_fused_attention_score(*given, SCALE, 1.0),
        takes_fp32=False,
    ),
    forward_only(
        "npu_fused_floyd_attention", pairs, attend_to_pivots, floyd_attention, takes_fp32=False
    ),
    forward_only(
        "npu_multi_head_attention",
        layer,
        attend_and_project,
        multi_head_attention,
        takes_fp32=False,
    ),
    forward_only("npu_advance_step_flashattn", drafts, advanced, advance_step),
    forward_only("npu_mla_prolog", hidden_states, prolog, takes_fp32=False),
    forward_only(
        "npu_mla_preprocess",
        int8_hidden_states,
        preprocess,
        lambda *given: atb.npu_mla_preprocess(*given, cache_mode="krope_ctkv"),
        takes_fp32=False,
    ),
]
