"""Attention, and the caches of keys and values."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from catalog.ascend.entry import atb, differentiable, floats, forward_only, npu, returning, rms_norm
from catalog.ascend.layers import rotate_interleaved
from catalog.entry import Draw, OnHost

HEADS, KEY_HEADS = 8, 2
SCALE = 0.125
# The tokens in a page of a cache, and in a block of sparse attention.
PAGE, BLOCK = 128, 64


def attend(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None = None, is_causal: bool = False
) -> Tensor:
    """The tensors are [batch, heads, tokens, features]."""
    return functional.scaled_dot_product_attention(
        query, key, value, mask, is_causal=is_causal, scale=SCALE, enable_gqa=True
    )


def attend_by_token(*tensors: Tensor, **options: Any) -> Tensor:
    """The tensors are one sequence's, as [tokens, heads, features]."""
    query, key, value = (x.transpose(0, 1)[None] for x in tensors)
    return attend(query, key, value, **options)[0].transpose(0, 1)


def attend_causally(query: Tensor, key: Tensor, value: Tensor, _: Tensor) -> Tensor:
    return attend(query, key, value, is_causal=True)


def prompt(d: Draw, multiple: int = 1) -> list[Tensor]:
    tokens, width = d.size(8, 400, multiple), d.size(16, 80, multiple=16)
    return [d.normal(1, heads, tokens, width) for heads in (HEADS, KEY_HEADS, KEY_HEADS)]


def by_token(tensors: list[Tensor]) -> list[Tensor]:
    return [x[0].transpose(0, 1).contiguous() for x in tensors]


def causal_prompt(d: Draw) -> list[Tensor]:
    return [*prompt(d), torch.ones(2048, 2048, dtype=torch.bool).triu(1)]


def fusion_attention(query: Tensor, key: Tensor, value: Tensor, mask: Tensor) -> Any:
    options = {"atten_mask": mask, "sparse_mode": 2, "scale": SCALE}
    return npu.npu_fusion_attention(query, key, value, HEADS, "BNSD", **options)


def prompt_attention(query: Tensor, key: Tensor, value: Tensor, mask: Tensor) -> Any:
    heads = {"num_heads": HEADS, "num_key_value_heads": KEY_HEADS, "input_layout": "BNSD"}
    options = {"atten_mask": mask, "sparse_mode": 2, "scale_value": SCALE}
    return npu.npu_prompt_flash_attention(query, key, value, **heads, **options)


def decoding(d: Draw) -> list[Tensor]:
    batch, tokens, width = d.size(2, 8), d.size(16, 1000), d.size(16, 100, multiple=16)
    caches = (d.normal(batch, KEY_HEADS, tokens, width) for _ in range(2))
    return [d.normal(batch, HEADS, 1, width), *caches]


def infer_attention(query: Tensor, key: Tensor, value: Tensor) -> Any:
    heads = {"num_heads": HEADS, "num_key_value_heads": KEY_HEADS, "input_layout": "BNSD"}
    return npu.npu_fused_infer_attention_score(query, key, value, scale=SCALE, **heads)


def unpadded_attention(query: Tensor, key: Tensor, value: Tensor, lengths: Tensor) -> Tensor:
    out = torch.empty_like(query)
    atb._npu_flash_attention_unpad(query, key, value, lengths, SCALE, HEADS, KEY_HEADS, out=out)
    return out


def unpadded(d: Draw) -> list[Any]:
    tensors = by_token(prompt(d))
    return [*tensors, OnHost(torch.tensor([len(tensors[0])], dtype=torch.int32))]


def pages(d: Draw, heads: int, *widths: int) -> list[Tensor]:
    """A cache for each width, and a table that gives each sequence as many full pages."""
    batch, count = d.size(2, 8), d.size(1, 6)
    caches = (d.normal(batch * count, PAGE, heads, width) for width in widths)
    return [*caches, d.permutation(batch * count).view(batch, count).int()]


def lengths_of(table: Tensor) -> Tensor:
    return torch.full([len(table)], table.shape[1] * PAGE, dtype=torch.int32)


def from_pages(cache: Tensor, table: Tensor) -> Tensor:
    return cache[table].flatten(1, 2).transpose(1, 2)


def paged(d: Draw) -> list[Any]:
    width = d.size(16, 100, multiple=16)
    *caches, table = pages(d, KEY_HEADS, width, width)
    return [d.normal(len(table), HEADS, width), *caches, table, OnHost(lengths_of(table))]


def paged_attention(query: Tensor, key: Tensor, value: Tensor, *sequences: Tensor) -> Tensor:
    out = torch.empty_like(query)
    atb._npu_paged_attention(query, key, value, KEY_HEADS, HEADS, SCALE, *sequences, out)
    return out


def attend_to_pages(query: Tensor, key: Tensor, value: Tensor, table: Tensor, _: Tensor) -> Tensor:
    return attend(query[:, :, None], from_pages(key, table), from_pages(value, table))[:, :, 0]


def latent(d: Draw) -> list[Any]:
    widths = d.size(32, 256, multiple=16), d.size(16, 64, multiple=16)
    *caches, table = pages(d, 1, *widths)
    queries = (d.normal(len(table), HEADS, width) for width in widths)
    return [*queries, *caches, table, lengths_of(table).tolist(), HEADS, SCALE, 1]


def attend_to_latents(query: Tensor, query_rope: Tensor, *rest: Any) -> Tensor:
    key, key_rope = (from_pages(cache, rest[2])[:, 0] for cache in rest[:2])
    return ((query @ key.mT + query_rope @ key_rope.mT) * SCALE).softmax(-1) @ key


def blocks(d: Draw) -> list[Tensor]:
    tensors = prompt(d, BLOCK)
    count = tensors[0].shape[2] // BLOCK
    return [*tensors, (d.mask(1, HEADS, count, count) | torch.eye(count).bool()).char()]


def block_attention(query: Tensor, key: Tensor, value: Tensor, mask: Tensor) -> Any:
    layouts = {"q_input_layout": "BNSD", "kv_input_layout": "BNSD"}
    options = {"num_key_value_heads": KEY_HEADS, "scale_value": SCALE, "inner_precise": 0}
    return npu.npu_block_sparse_attention(
        query, key, value, mask, [BLOCK] * 2, **layouts, **options
    )


def attend_to_blocks(query: Tensor, key: Tensor, value: Tensor, mask: Tensor) -> Tensor:
    return attend(
        query, key, value, mask.bool().repeat_interleave(BLOCK, 2).repeat_interleave(BLOCK, 3)
    )


def selections(d: Draw) -> list[Tensor]:
    tensors = by_token(prompt(d, BLOCK))
    count = len(tensors[0]) // BLOCK
    order = d.integers(1 << 20, len(tensors[0]), KEY_HEADS, count).argsort()
    return [*tensors, order[..., : (count + 1) // 2].int()]


def select_attention(query: Tensor, key: Tensor, value: Tensor, chosen: Tensor) -> Any:
    lengths = {"actual_seq_qlen": [len(query)], "actual_seq_kvlen": [len(key)]}
    sizes = HEADS, BLOCK, chosen.shape[2]
    return npu.npu_nsa_select_attention(query, key, value, chosen, SCALE, *sizes, **lengths)


def attend_to_selections(query: Tensor, key: Tensor, value: Tensor, chosen: Tensor) -> Tensor:
    kept = torch.zeros(len(query), KEY_HEADS, len(key) // BLOCK, dtype=torch.bool)
    kept = kept.scatter_(2, chosen.long(), True).transpose(0, 1)
    mask = kept.repeat_interleave(HEADS // KEY_HEADS, 0).repeat_interleave(BLOCK, 2)
    return attend_by_token(query, key, value, mask=mask[None])


def parts(d: Draw) -> list[Any]:
    rows, width = d.size(8, 4000), d.size(16, 100, multiple=8)
    return [
        [floats(d, -3, 3, rows) for _ in range(3)],
        [d.normal(rows, width) for _ in range(3)],
        0,
    ]


def merged(logsumexps: list[Tensor], outputs: list[Tensor], _: int) -> Tensor:
    weights = torch.stack(logsumexps).softmax(0).to(outputs[0].dtype)
    return (weights[..., None] * torch.stack(outputs)).sum(0)


def new_tokens(d: Draw) -> list[Tensor]:
    width = d.size(16, 128, multiple=16)
    *caches, table = pages(d, HEADS, width, width)
    slots = d.permutation(table.numel() * PAGE)[: d.size(4, 600)].int()
    return [*(d.normal(len(slots), HEADS, width) for _ in caches), *caches, slots]


def store(key: Tensor, value: Tensor, keys: Tensor, values: Tensor, slots: Tensor) -> list[Tensor]:
    keys.flatten(0, 1)[slots], values.flatten(0, 1)[slots] = key, value
    return [keys, values]


def cached(d: Draw) -> list[Tensor]:
    width = d.size(16, 100, multiple=16)
    tensors = pages(d, KEY_HEADS, width, width)
    return [*tensors, lengths_of(tensors[-1])]


def new_latents(d: Draw) -> list[Tensor]:
    tokens, width, rope = d.size(4, 1000), d.size(32, 512, multiple=16), 64
    count = tokens // PAGE + 2
    angles = (d.normal(1, 1, tokens, rope) for _ in range(2))
    caches = (d.normal(count, PAGE, 1, features) for features in (rope, width))
    slots = d.permutation(count * PAGE)[:tokens]
    return [d.normal(1, 1, tokens, width + rope), d.normal(width), *angles, slots, *caches]


def store_latents(
    x: Tensor, gamma: Tensor, cos: Tensor, sin: Tensor, slots: Tensor, *caches: Tensor
) -> list[Tensor]:
    rope = rotate_interleaved(x[..., len(gamma) :], cos, sin)
    latents = rms_norm(x[..., : len(gamma)], gamma, 1e-5)
    return store(rope[0, 0, :, None], latents[0, 0, :, None], caches[0], caches[1], slots)


OPERATORS = [
    differentiable("npu_fusion_attention", causal_prompt, attend_causally, fusion_attention),
    forward_only("npu_prompt_flash_attention", causal_prompt, attend_causally, prompt_attention),
    forward_only("npu_fused_infer_attention_score", decoding, attend, infer_attention),
    forward_only(
        "_npu_flash_attention_unpad",
        unpadded,
        lambda query, key, value, _: attend_by_token(query, key, value),
        unpadded_attention,
    ),
    forward_only("_npu_paged_attention", paged, attend_to_pages, paged_attention),
    forward_only(
        "npu_multi_head_latent_attention",
        latent,
        attend_to_latents,
        atb.npu_multi_head_latent_attention,
    ),
    differentiable("npu_block_sparse_attention", blocks, attend_to_blocks, block_attention),
    differentiable("npu_nsa_select_attention", selections, attend_to_selections, select_attention),
    forward_only("npu_attention_update", parts, merged),
    forward_only(
        "_npu_reshape_and_cache", new_tokens, store, returning(atb._npu_reshape_and_cache, 2, 3)
    ),
    forward_only(
        "npu_paged_cache_load",
        cached,
        lambda key, value, table, _: [cache[table].flatten(0, 2) for cache in (key, value)],
        atb.npu_paged_cache_load,
    ),
    forward_only(
        "npu_kv_rmsnorm_rope_cache",
        new_latents,
        store_latents,
        lambda *given: npu.npu_kv_rmsnorm_rope_cache(*given, cache_mode="PA"),
    ),
]
