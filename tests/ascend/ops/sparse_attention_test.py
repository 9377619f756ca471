import itertools

import pytest
import torch
from attention_formula import bound
from small_float_formula import E4M3, HIF8, code_of, random_codes
from support import assert_ran, sample, to_cpu, to_npu, with_gradients
from vendor_support import HALVES, assert_card_refuses, assert_refused, check_formula

import cardless
import torch_npu

# The second sample has more keys than a tile, and the third more queries than keys.
QUERIES, KEYS = [2, 5, 3], [7, 300, 2]
PAGE = 16
TABLE = torch.randperm(57, generator=torch.Generator()).view(3, 19).int()
LAYOUTS = [("BSND", "BSND"), ("TND", "TND"), ("TND", "PA_BSND"), ("BSND", "PA_BSND")]


def of_queries(*shape, dtype):
    return sample(3, 5, *shape, dtype=dtype)


def of_keys(*shape, dtype):
    return sample(3, 19 * PAGE, *shape, dtype=dtype)


def laid_out(padded, layout, lengths):
    if layout == "TND":
        return torch.cat([x[:n] for x, n in zip(padded, lengths, strict=True)])
    if layout == "PA_BSND":
        return padded.reshape(57, PAGE, *padded.shape[2:])[TABLE.flatten().argsort()]
    return padded


def lengths_in(layout, lengths):
    totals = list(itertools.accumulate(lengths))
    return torch.tensor(totals if layout == "TND" else lengths, dtype=torch.int32)


def batch_options(layouts, suffix):
    return {
        "actual_seq_lengths_query": lengths_in(layouts[0], QUERIES),
        f"actual_seq_lengths_{suffix}": lengths_in(layouts[1], KEYS),
        "layout_query": layouts[0],
        f"layout_{suffix}": layouts[1],
        "block_table": TABLE if layouts[1] == "PA_BSND" else None,
    }


def visible(sparse_mode=3):
    """Returns [batch, queries, keys]."""
    queries, keys = (torch.tensor(n).view(3, 1, 1) for n in (QUERIES, KEYS))
    i, j = torch.arange(5)[:, None], torch.arange(19 * PAGE)
    return (i < queries) & (j < keys) & ((j <= keys - queries + i) | (sparse_mode == 0))


def selection(block_size=1, sparse_mode=3):
    """Returns indices, some of which are not visible, and the keys that they leave."""
    blocks = 19 * PAGE // block_size
    indices = torch.rand(3, 5, blocks).argsort(-1)[..., : blocks * 9 // 10]
    indices[1, 1, 3:] = -1
    listed = (indices[..., None] == torch.arange(blocks)).any(2)
    kept = listed.repeat_interleave(block_size, 2) & visible(sparse_mode)
    return indices[:, :, None].int(), kept


def softmax(scores, kept, sinks=None):
    """Returns the probabilities, the maxima and the sums. Rows that keep nothing give zeros."""
    scores = scores.masked_fill(~kept, -torch.inf)
    if sinks is not None:
        scores = torch.cat([scores, sinks[:, None].expand(*scores.shape[:-1], 1)], -1)
    greatest = scores.detach().amax(-1, keepdim=True).nan_to_num(neginf=0)
    weights = (scores - greatest).exp()
    total = weights.sum(-1, keepdim=True)
    return (weights / total.clamp(min=1))[..., : kept.shape[-1]], greatest[..., 0], total[..., 0]


def attend(query, key, value, query_rope, key_rope, kept, sinks=None):
    queries, keys = torch.cat([query, query_rope], -1), torch.cat([key, key_rope], -1)
    weights, *statistics = softmax(queries @ keys.transpose(1, 2).mT * 0.3, kept[:, :, None], sinks)
    return weights @ value.transpose(1, 2), *statistics


def attention_operands(dtype):
    makers = [(of_queries, 4, 20), *[(of_keys, 1, 20)] * 2, (of_queries, 4, 6), (of_keys, 1, 6)]
    return [make(*shape, dtype=dtype) for make, *shape in makers]


def sparse_attention(layouts, indices, **options):
    op = bound(
        torch_npu.npu_sparse_flash_attention,
        sparse_indices=laid_out(indices, layouts[0], QUERIES),
        scale_value=0.3,
        attention_mode=2,
        **batch_options(layouts, "kv") | options,
    )

    def call(query, key, value, query_rope, key_rope):
        query, query_rope = (laid_out(x, layouts[0], QUERIES) for x in (query, query_rope))
        key, value, key_rope = (
            x if x is None else laid_out(x, layouts[1], KEYS) for x in (key, value, key_rope)
        )
        return op(query, key, value, query_rope=query_rope, key_rope=key_rope)

    return call


@pytest.mark.parametrize("layouts", LAYOUTS)
@pytest.mark.parametrize(("block_size", "sparse_mode"), [(1, 3), (4, 0), (8, 3)])
def test_attention(layouts, block_size, sparse_mode, mode):
    indices, kept = selection(block_size, sparse_mode)
    op = sparse_attention(layouts, indices, sparse_block_size=block_size, sparse_mode=sparse_mode)
    check_formula(
        lambda *x: op(*x)[0],
        lambda *x: laid_out(attend(*x, kept)[0], layouts[0], QUERIES),
        *attention_operands(HALVES[block_size % 2]),
        op="npu::npu_sparse_flash_attention",
        path=mode,
        meta=False,
    )


def test_statistics_and_sinks(mode):
    indices, kept = selection()
    sinks = sample(4) * 3

    def formula(*tensors):
        output, *statistics = attend(*tensors, kept, sinks.double())
        return output, *(x[:, None] for x in statistics)

    op = sparse_attention(LAYOUTS[0], indices, return_softmax_lse=True, sinks=sinks)
    tensors = attention_operands(torch.float16)
    check_formula(op, formula, *tensors, op="npu::npu_sparse_flash_attention", path=mode)


@pytest.mark.parametrize("layouts", LAYOUTS[:2])
@pytest.mark.parametrize("shares_values", [False, True])
def test_attention_gradients(layouts, shares_values, mode):
    indices, kept = selection(2)
    op = sparse_attention(layouts, indices, sparse_block_size=2, return_softmax_lse=True)
    functions = [
        lambda *x: op(*x)[0],
        lambda *x: laid_out(attend(*x, kept)[0], layouts[0], QUERIES),
    ]
    tensors = attention_operands(torch.float16)
    if shares_values:
        whole = functions
        functions = [
            lambda q, k, *x: whole[0](q, k, None, *x),
            lambda q, k, *x: whole[1](q, k, k, *x),
        ]
        del tensors[2]
    check_formula(
        *map(with_gradients, functions),
        *tensors,
        op="npu::npu_sparse_flash_attention_grad",
        path=mode,
    )


@pytest.mark.parametrize("layouts", LAYOUTS[1:3])
def test_quantized_attention(layouts, mode):
    indices, kept = selection()
    codes, scales = of_keys(1, 32, dtype=torch.int8), of_keys(1, 2, dtype=torch.float32) / 99
    rope = of_keys(1, 6, dtype=torch.float16)
    cache = torch.cat([codes, rope.view(torch.int8), scales.view(torch.int8)], -1)
    cache = laid_out(cache, layouts[1], KEYS)
    key = codes * scales.double().repeat_interleave(16, -1)
    query = of_queries(4, 38, dtype=torch.float16)
    op = bound(
        torch_npu.npu_kv_quant_sparse_flash_attention,
        tile_size=16,
        rope_head_dim=6,
        **batch_options(layouts, "kv"),
    )
    expected = attend(query[..., :32].double(), key, key, query[..., 32:], rope, kept)[0]
    check_formula(
        lambda query, cache, indices: op(query, cache, cache, indices, 0.3, 2, 2),
        lambda *_: laid_out(expected, "TND", QUERIES),
        laid_out(query, "TND", QUERIES),
        cache,
        laid_out(indices, "TND", QUERIES),
        op="npu::npu_kv_quant_sparse_flash_attention",
        path=mode,
    )


def index_scores(query, key, weights):
    return (weights[:, :, None] @ (query @ key.transpose(1, 2).mT).relu())[:, :, 0]


def best(scores, kept, count):
    values, indices = scores.masked_fill(~kept, -torch.inf).sort(descending=True, stable=True)
    indices = indices.masked_fill(values == -torch.inf, -1)
    return indices[:, :, None, :count].int(), values[:, :, None, :count]


def indexer_operands(dtype):
    return of_queries(8, 24, dtype=dtype), of_keys(1, 24, dtype=dtype), of_queries(8, dtype=dtype)


def indexer(layouts, op=torch_npu.npu_lightning_indexer, **options):
    op = bound(op, **batch_options(layouts, "key") | options)
    sides = [(layouts[side], (QUERIES, KEYS)[side]) for side in (0, 1, 0, 0, 1)]
    return lambda *tensors: op(*(laid_out(x, *s) for x, s in zip(tensors, sides, strict=False)))


@pytest.mark.parametrize("layouts", LAYOUTS)
@pytest.mark.parametrize(("count", "sparse_mode"), [(6, 3), (290, 0)])
def test_indexer(layouts, count, sparse_mode, mode):
    # Small integers make the scores exact, and give ties.
    tensors = [(x * 2).round() for x in indexer_operands(torch.bfloat16)]
    check_formula(
        indexer(layouts, sparse_count=count, sparse_mode=sparse_mode, return_value=True),
        lambda *x: [
            laid_out(y, layouts[0], QUERIES)
            for y in best(index_scores(*x), visible(sparse_mode), count)
        ],
        *tensors,
        op="npu::npu_lightning_indexer",
        path=mode,
        meta=False,
    )


@pytest.mark.parametrize("layouts", LAYOUTS[:3])
def test_quantized_indexer(layouts, mode):
    def formula(query, key, weights, query_scales, key_scales):
        scores = index_scores(query.double(), key.double(), weights * query_scales)
        return laid_out(best(scores * key_scales.mT, visible(), 9)[0], layouts[0], QUERIES)

    query, key = (x // 12 for x in indexer_operands(torch.int8)[:2])
    numbers = [torch.randint(1, 9, s).half() / 4 for s in [(3, 5, 8), (3, 5, 8), key.shape[:3]]]
    options = {"query_quant_mode": 0, "key_quant_mode": 0, "sparse_count": 9}
    check_formula(
        indexer(layouts, torch_npu.npu_quant_lightning_indexer, **options),
        formula,
        query,
        key,
        *numbers,
        op="npu::npu_quant_lightning_indexer",
        path=mode,
        meta=False,
    )


@pytest.mark.parametrize("layouts", LAYOUTS[:2])
def test_indexer_gradients(layouts, mode):
    op = indexer(layouts, sparse_count=280, return_value=True)

    def formula(*tensors):
        return laid_out(best(index_scores(*tensors), visible(), 280)[1], layouts[0], QUERIES)

    check_formula(
        with_gradients(lambda *x: op(*x)[1]),
        with_gradients(formula),
        *[(x * 2).round() for x in indexer_operands(torch.float16)],
        op="npu::npu_lightning_indexer_grad",
        path=mode,
    )


@pytest.mark.parametrize("layout", ["BSND", "TND"])
@pytest.mark.parametrize("kind", ["sparse", "dense"])
def test_indexer_losses(layout, kind, mode):
    key_heads = 1 if kind == "sparse" else 2
    indices, kept = selection() if kind == "sparse" else (None, visible())
    query, query_rope = (of_queries(4, n, dtype=torch.float16) for n in (20, 6))
    key, key_rope = (of_keys(key_heads, n, dtype=torch.float16) for n in (20, 6))
    operands = [x / 3 for x in indexer_operands(torch.float16)]
    keys = torch.cat([key, key_rope], -1).double().repeat_interleave(4 // key_heads, 2)
    scores = torch.einsum("bqhd,bkhd->bqhk", torch.cat([query, query_rope], -1).double(), keys)
    weights, *statistics = softmax(scores * 0.3, kept[:, :, None])
    leaves = [x.double().requires_grad_() for x in operands]
    predicted, *index_statistics = softmax(index_scores(*leaves), kept)
    target = weights.mean(2)
    loss = (target * (target.clamp(min=1e-8) / predicted.clamp(min=1e-30)).log()).sum()
    gradients = torch.autograd.grad(loss, leaves)

    def by_query(x):
        return laid_out(x, layout, QUERIES)

    def by_key(x):
        return laid_out(x, layout, KEYS)

    def indexer_side(query, key, weights):
        return by_query(query), by_key(key), by_query(weights)

    options = {
        "actual_seq_qlen": lengths_in(layout, QUERIES).tolist(),
        "actual_seq_klen": lengths_in(layout, KEYS).tolist(),
        "layout": layout,
    }
    saved = [
        by_query(x.float()).unflatten(-1, (key_heads, -1)).transpose(-2, -3) for x in statistics
    ]
    if kind == "sparse":
        saved.insert(0, by_query(indices))
    else:
        op = torch_npu.npu_dense_lightning_indexer_softmax_lse
        cardless.reset_stats()
        saved += to_cpu(op(*to_npu(indexer_side(*operands)), **options))
        assert_ran("npu::npu_dense_lightning_indexer_softmax_lse", mode)
        for actual, expected in zip(saved[2:], index_statistics, strict=True):
            expected = by_query(expected.detach()).unsqueeze(-2).float()
            torch.testing.assert_close(actual.nan_to_num(neginf=0), expected, rtol=1e-4, atol=1e-4)
    name = f"npu_{kind}_lightning_indexer_grad_kl_loss"
    options |= {
        "scale_value": 0.3,
        "query_rope": by_query(query_rope),
        "key_rope": by_key(key_rope),
    }
    check_formula(
        bound(getattr(torch_npu, name), **options),
        lambda *_: (*indexer_side(*gradients), loss.detach()[None]),
        by_query(query),
        by_key(key),
        *indexer_side(*operands),
        *saved,
        op=f"npu::{name}",
        path=mode,
    )


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"block_table": TABLE + 57}, IndexError, "`block_table` holds"),
        ({"sparse_indices": -2 * torch.ones(10, 1, 4).int()}, IndexError, "holds -2"),
        ({"actual_seq_lengths_kv": torch.tensor([1, 305, 1]).int()}, RuntimeError, "305 keys"),
        ({"actual_seq_lengths_query": None}, RuntimeError, "`actual_seq_lengths_query` is None"),
        ({"block_table": TABLE[:2]}, RuntimeError, "too few rows"),
        ({"layout_kv": "BSND"}, RuntimeError, "layout of the queries"),
        ({"sparse_mode": 2}, RuntimeError, "`sparse_mode` is 2"),
    ],
)
def test_bad_batches(changes, error, message):
    options = batch_options(LAYOUTS[2], "kv") | {"sparse_indices": torch.zeros(10, 1, 4).int()}
    op = bound(torch_npu.npu_sparse_flash_attention, scale_value=1.0, **options | changes)
    query, key = sample(10, 2, 8, dtype=torch.float16), sample(57, PAGE, 1, 8, dtype=torch.float16)
    assert_refused(message, lambda *x: op(*x)[0].cpu(), query, key, key, error=error)


def test_the_card_needs_halves():
    tensors = indexer_operands(torch.float32)
    assert_card_refuses("`query` has the dtype", torch_npu.npu_lightning_indexer, *tensors)


@pytest.mark.usefixtures("on_950")
@pytest.mark.parametrize("kind", [E4M3, HIF8])
def test_attention_on_small_floats(kind, mode):
    indices, kept = selection()
    codes, values = random_codes(kind, 3, 19 * PAGE, 1, 32)
    scales, rope = of_keys(1, 2, dtype=torch.float32) / 9, of_keys(1, 6, dtype=torch.float16)
    cache = torch.cat([x.view(torch.uint8) for x in (codes, rope, scales)], -1)
    key = values * scales.repeat_interleave(16, -1)
    options = {"key_dtype": code_of(kind), "value_dtype": code_of(kind), "tile_size": 16}
    options |= batch_options(LAYOUTS[0], "kv") | {"rope_head_dim": 6}
    op = bound(torch_npu.npu_kv_quant_sparse_flash_attention, **options)
    check_formula(
        lambda query, cache, indices: op(query, *[cache.view(codes.dtype)] * 2, indices, 0.3, 2, 2),
        lambda query, *_: attend(query[..., :32], key, key, query[..., 32:], rope, kept)[0],
        of_queries(4, 38, dtype=torch.float16),
        cache,
        indices,
        op="npu::npu_kv_quant_sparse_flash_attention",
        path=mode,
    )


@pytest.mark.usefixtures("on_950")
@pytest.mark.parametrize("kind", [E4M3, HIF8])
def test_indexer_on_small_floats(kind):
    (query, queries), (key, keys) = (random_codes(kind, 3, *s, 24) for s in [(5, 8), (304, 1)])
    weights, scales = of_queries(8, dtype=torch.bfloat16), torch.rand(3, 304, 1)
    options = {"query_dtype": code_of(kind), "key_dtype": code_of(kind), "sparse_count": 9}
    op = bound(torch_npu.npu_quant_lightning_indexer, **batch_options(LAYOUTS[0], "key") | options)
    found = op(*to_npu([query, key, weights, torch.ones(3, 5, 8), scales]), 0, 0).cpu()
    scores = index_scores(queries, keys, weights.double()) * scales.mT
    expected = best(scores, visible(), 9)[1]
    actual = (
        scores[:, :, None].gather(3, found.clamp(min=0).long()).masked_fill(found < 0, -torch.inf)
    )
    torch.testing.assert_close(actual, expected, rtol=0, atol=0.002 * scores.abs().max())
