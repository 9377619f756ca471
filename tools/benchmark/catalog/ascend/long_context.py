"""Sparse and linear attention, for long contexts."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from catalog.ascend.entry import differentiable, floats, forward_only, npu, with_options
from catalog.entry import Draw

HEADS, TAPS = 8, 3
SCALE = 0.04
# The keys that the indexer picks for a query.
PICKED = 16


def selections(d: Draw) -> list[Tensor]:
    queries, keys = d.size(4, 32), d.size(32, 1000)
    indices = torch.stack([d.permutation(keys)[: keys // 4] for _ in range(queries)])
    latents, rotary = (
        [d.normal(1, queries, HEADS, width), d.normal(1, keys, 1, width)] for width in (512, 64)
    )
    return [*latents, *rotary, indices[None, :, None].int()]


def attend_to_selections(
    query: Tensor, key: Tensor, query_rope: Tensor, key_rope: Tensor, indices: Tensor
) -> Tensor:
    key, key_rope = (x[0, :, 0][indices[:, :, 0]] for x in (key, key_rope))
    return ((query @ key.mT + query_rope @ key_rope.mT) * SCALE).softmax(-1) @ key


def sparse_attention(
    query: Tensor, key: Tensor, query_rope: Tensor, key_rope: Tensor, indices: Tensor
) -> Any:
    rotary = {"query_rope": query_rope, "key_rope": key_rope}
    options = {"sparse_block_size": 1, "sparse_mode": 0, "attention_mode": 2}
    return npu.npu_sparse_flash_attention(query, key, key, indices, SCALE, **rotary, **options)[0]


def indexed(d: Draw) -> list[Tensor]:
    queries, keys = d.size(4, 100), d.size(32, 1000)
    query = d.normal(1, queries, HEADS, 128, scale=SCALE)
    return [query, d.normal(1, keys, 1, 128), d.uniform(0, 1, 1, queries, HEADS)]


def index_scores(query: Tensor, key: Tensor, weights: Tensor) -> Tensor:
    """Gives [batch, queries, 1, keys]. The last query is at the last key, and none sees ahead."""
    scores = weights[:, :, None] @ (query @ key.transpose(1, 2).mT).relu()
    queries, keys = query.shape[1], key.shape[1]
    ahead = torch.ones(queries, keys, dtype=torch.bool).triu(keys - queries + 1)
    return scores.masked_fill(ahead[:, None], -torch.inf)


def best_keys(*tensors: Tensor) -> tuple[Tensor, Tensor]:
    values, indices = index_scores(*tensors).topk(PICKED)
    return indices.int(), values


def index_statistics(*tensors: Tensor) -> tuple[Tensor, Tensor]:
    scores = index_scores(*tensors).transpose(1, 2).float()
    greatest = scores.amax(-1)
    return greatest, (scores - greatest[..., None]).exp().sum(-1)


def recurrence(d: Draw) -> list[Tensor]:
    tokens, width = d.size(4, 64), d.size(16, 96, multiple=16)
    vectors = (d.normal(tokens, HEADS, width, scale=width**-0.5) for _ in range(3))
    state = d.normal(1, HEADS, width, width, scale=SCALE)
    gates = d.uniform(0, 1, tokens, HEADS), floats(d, -1, 0, tokens, HEADS)
    return [*vectors, state, *gates, torch.tensor([tokens], dtype=torch.int32)]


def delta_rule(
    query: Tensor, key: Tensor, value: Tensor, state: Tensor, beta: Tensor, g: Tensor, _: Tensor
) -> tuple[Tensor, Tensor]:
    outputs = []
    for t, decay in enumerate(g.exp().to(state.dtype)):
        state = state * decay[:, None, None]
        error = value[t, ..., None] - state @ key[t, ..., None]
        state = state + beta[t, :, None, None] * error * key[t, :, None]
        outputs.append((state @ query[t, ..., None])[..., 0] * SCALE)
    return torch.cat(outputs), state


def chunked_delta_rule(*tensors: Tensor) -> Any:
    names = "initial_state", "beta", "g", "actual_seq_lengths"
    options = dict(zip(names, tensors[3:], strict=True))
    return npu.npu_chunk_gated_delta_rule(*tensors[:3], scale=SCALE, **options)


def sequences(d: Draw) -> list[Tensor]:
    channels = d.size(96, 1000, multiple=16)
    return [d.normal(d.size(8, 300), d.size(2, 4), channels), d.normal(TAPS, channels)]


def convolve(x: Tensor, weight: Tensor) -> Tensor:
    """`x` is [tokens, batch, channels], and starts with the tokens of the past."""
    first, *rest = (x[tap : len(x) - TAPS + 1 + tap] * weight[tap] for tap in range(TAPS))
    return sum(rest, first)


def decoding(d: Draw) -> list[Tensor]:
    batch, channels = d.size(4, 128), d.size(96, 4000, multiple=16)
    states = d.normal(batch, TAPS - 1, channels)
    return [d.normal(batch, 1, channels), d.normal(TAPS, channels), states]


def convolve_cached(x: Tensor, weight: Tensor, states: Tensor) -> Tensor:
    tokens = torch.cat([states, x], 1)
    states.copy_(tokens[:, 1:])
    return convolve(tokens.transpose(0, 1), weight).transpose(0, 1)


OPERATORS = [
    forward_only(
        "npu_sparse_flash_attention",
        selections,
        attend_to_selections,
        sparse_attention,
        takes_fp32=False,
    ),
    forward_only(
        "npu_lightning_indexer",
        indexed,
        best_keys,
        with_options("npu_lightning_indexer", sparse_count=PICKED, return_value=True),
        has_ties=True,
        takes_fp32=False,
    ),
    forward_only(
        "npu_dense_lightning_indexer_softmax_lse", indexed, index_statistics, takes_fp32=False
    ),
    forward_only(
        "npu_chunk_gated_delta_rule", recurrence, delta_rule, chunked_delta_rule, takes_fp32=False
    ),
    differentiable(
        "npu_masked_causal_conv1d",
        sequences,
        lambda x, weight: convolve(functional.pad(x, (0, 0, 0, 0, TAPS - 1, 0)), weight),
        takes_fp32=False,
    ),
    forward_only("npu_fused_causal_conv1d", decoding, convolve_cached, takes_fp32=False),
]
