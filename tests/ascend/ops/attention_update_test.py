import functools
import math

import pytest
import torch
from attention_formula import arrange, attention
from support import FLOATS, sample, to_npu
from vendor_support import assert_refused, beyond_the_card, check_formula

import torch_npu


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("parts", [1, 3])
def test_update(parts, dtype, mode):
    def formula(lse, outputs):
        return (lse.softmax(0)[..., None] * outputs).sum(0), lse.logsumexp(0)

    lse = sample(parts, 11, dtype=torch.promote_types(dtype, torch.float32)) * 50
    check_formula(
        lambda *x: torch_npu.npu_attention_update(*map(list, x), 1),
        formula,
        lse,
        sample(parts, 11, 8, dtype=dtype),
        op="npu::npu_attention_update",
        path=mode,
        dtypes=[dtype, lse.dtype],
    )


def test_more_parts_and_features_than_the_card_takes(mode):
    with beyond_the_card("`lse` has 17 tensors.*515 features"):
        check_formula(
            lambda *x: torch_npu.npu_attention_update(*map(list, x), 0)[0],
            lambda lse, outputs: (lse.softmax(0)[..., None] * outputs).sum(0),
            sample(17, 3),
            sample(17, 3, 515),
            op="npu::npu_attention_update",
            path=mode,
        )


def test_ring_takes_lengths_of_int32_from_the_host():
    parts = to_npu([x for _ in "ab" for x in (sample(5, 2, 4), *torch.rand(2, 5, 2, 8))])
    lengths = torch.tensor([0, 2, 5])
    ring = functools.partial(torch_npu.npu_ring_attention_update, *parts, input_layout="TND")
    with beyond_the_card("`actual_seq_qlen` has the dtype int32"):
        actual = ring(actual_seq_qlen=lengths.int())
    torch.testing.assert_close(actual, ring(actual_seq_qlen=lengths.npu()), rtol=0, atol=0)


def test_a_part_without_keys_counts_for_nothing():
    lse = torch.tensor([[math.inf, -300, math.inf], [-300, -math.inf, math.inf]])
    outputs = torch.where(lse.isfinite(), 2, math.nan)[..., None].expand(2, 3, 8)
    output, absent = torch_npu.npu_attention_update(list(lse.npu()), list(outputs.npu()), 0)
    assert (output[:, 0].tolist(), absent) == ([2, 2, 0], None)


@pytest.mark.parametrize(("layout", "softmax_layout"), [("SBH", ""), ("TND", ""), ("TND", "TND")])
def test_ring_merges_what_fusion_attention_gives(layout, softmax_layout, mode):
    query, key, value = (sample(2, 3, rows, 8) for rows in (5, 12, 12))
    is_packed = layout == "TND"

    def lay_out(x):
        return x.transpose(1, 2).flatten(0, 1) if is_packed else arrange(x, layout)

    def attend(keys):
        count = key[:, :, keys].size(2)
        totals = (
            {"actual_seq_qlen": [5, 10], "actual_seq_kvlen": [count, 2 * count]}
            if is_packed
            else {}
        )
        tensors = to_npu([lay_out(x) for x in (query, key[:, :, keys], value[:, :, keys])])
        return torch_npu.npu_fusion_attention(
            *tensors, 3, layout, softmax_layout=softmax_layout, **totals
        )[:3]

    merged = torch_npu.npu_ring_attention_update(
        *attend(slice(4)),
        *attend(slice(4, None)),
        actual_seq_qlen=torch.tensor([0, 5, 10]).npu() if is_packed else None,
        input_layout=layout,
        input_softmax_layout=softmax_layout,
    )
    torch.testing.assert_close(merged, attend(slice(None)))
    exact = attention(query.double(), key.double(), value.double())[0]
    torch.testing.assert_close(merged[0].cpu(), lay_out(exact).float())


def test_refusals():
    update, lse, output = torch_npu.npu_attention_update, [sample(3)], [sample(3, 8)]
    assert_refused("`update_type` is 2", update, lse, output, 2)
    assert_refused("`local_out` has 2 tensors", update, lse, output * 2, 0)
    assert_refused("`lse` has the shape", update, [sample(4)], output, 0)

    ring, parts = (
        torch_npu.npu_ring_attention_update,
        [sample(5, 2, 4), sample(5, 2, 8), sample(5, 2, 8)] * 2,
    )
    assert_refused("`actual_seq_qlen` is None", ring, *parts, input_layout="TND")
    assert_refused("needs 4 dimensions", ring, *parts)
    with pytest.raises(RuntimeError, match="sample 0 has 6 queries"):
        ring(*to_npu(parts), input_layout="TND", actual_seq_qlen=torch.tensor([6]).npu())[0].cpu()
