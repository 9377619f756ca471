import pytest
import torch
from attention_formula import causal, distances, from_pages, packed
from support import sample
from torch.nn.utils.rnn import pad_sequence
from vendor_support import HALVES, assert_refused, check_formula

import torch_npu

QUERIES = [3, 5]


def padded(tokens, lengths):
    return pad_sequence(tokens.split(lengths), batch_first=True).transpose(1, 2)


def ring_operands(keys, dtype):
    shapes = [(8, 4, 128), (8, 4, 64), (keys, 2, 128), (keys, 2, 64), (keys, 2, 128)]
    return [*(sample(*s, dtype=dtype) for s in shapes), torch.ones(512, 512, dtype=dtype).triu(1)]


def ring_formula(query, query_rope, key, key_rope, value, lengths, rule):
    tensors = [padded(x, lengths) for x in (torch.cat([key, key_rope], -1), value)]
    output, logsumexp = packed(
        torch.cat([query, query_rope], -1), *tensors, QUERIES, lengths, rule, scale=0.1
    )
    return output, logsumexp[..., 0].T


@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize("keys", [QUERIES, [4, 9]])
def test_first_ring(dtype, keys, mode):
    lengths = torch.tensor(QUERIES if keys == QUERIES else [QUERIES, keys], dtype=torch.int32)
    check_formula(
        lambda *x: torch_npu.atb.npu_ring_mla(
            *x, lengths, 4, 2, qk_scale=0.1, mask_type="mask_type_triu"
        ),
        lambda *x: ring_formula(*x[:5], keys, lambda _, *sizes: {"kept": distances(*sizes) <= 0}),
        *ring_operands(sum(keys), dtype),
        op="atb::npu_ring_mla",
        path=mode,
        dtypes=[dtype, torch.float32],
    )


def test_rings_add_up_to_the_whole(mode):
    def function(query, query_rope, key, key_rope, value, mask):
        options = {}
        # The second sample has no keys in the second chunk.
        for rows, keys in [([*range(4), *range(9, 15)], [4, 6]), ([*range(4, 9)], [5, 0])]:
            chunk = [torch.stack([x[row] for row in rows]) for x in (key, key_rope, value)]
            lengths = torch.tensor([QUERIES, keys], dtype=torch.int32)
            output, logsumexp = torch_npu.atb.npu_ring_mla(
                query, query_rope, *chunk, mask, lengths, 4, 2, qk_scale=0.1, **options
            )
            options = {"pre_out": output, "prev_lse": logsumexp, "calc_type": "calc_type_default"}
            options |= {"output": output, "softmax_lse": logsumexp}
        return output, logsumexp

    check_formula(
        function,
        lambda *x: ring_formula(*x[:5], [9, 6], lambda *_: {}),
        *ring_operands(15, torch.float16),
        op="atb::npu_ring_mla",
        path=mode,
    )


def test_a_later_ring_needs_the_earlier_results():
    def function(*tensors):
        lengths = torch.tensor(QUERIES, dtype=torch.int32)
        torch_npu.atb.npu_ring_mla(*tensors, lengths, 4, 2, calc_type="calc_type_default")

    assert_refused("`pre_out` is None", function, *ring_operands(8, torch.float16))


@pytest.mark.parametrize("has_slopes", [False, True])
@pytest.mark.parametrize("has_output", [False, True])
def test_prefix_encoder(has_slopes, has_output, mode):
    keys, slopes = [131, 5], -torch.rand(4)

    def function(query, key, value, table):
        options = {"output": torch.empty_like(query)} if has_output else {}
        if has_slopes:
            options["mask"] = torch.ones(256, 256).triu(1).to(query)
            options |= {"slopes": slopes.to(query.device), "mask_type": "mask_type_alibi_compress"}
        return torch_npu.atb.npu_self_attention_prefix_encoder(
            query, key, value, table, QUERIES, keys, 4, 0.2, 2, **options
        )

    def rule(i, *sizes):
        bias = slopes[:, None, None] * distances(*sizes, from_end=True).abs() * has_slopes
        return causal(i, *sizes) | {"bias": bias}

    def formula(query, key, value, table):
        caches = (from_pages(x.transpose(1, 2), table) for x in (key, value))
        return packed(query, *caches, QUERIES, keys, rule, scale=0.2)[0]

    check_formula(
        function,
        formula,
        sample(8, 4, 32, dtype=torch.float16),
        *(sample(3, 128, 2, 32, dtype=torch.float16) for _ in "kv"),
        torch.tensor([[2, 0], [1, 0]], dtype=torch.int32),
        op="atb::npu_self_attention_prefix_encoder",
        path=mode,
    )
