"""The attention operators that compute all their scores at once."""

import pytest
import torch
from attention_formula import bound
from support import sample, to_cpu, to_npu, with_gradients
from torch.nn.functional import linear
from vendor_support import HALVES, assert_card_refuses, assert_refused, check_formula

import torch_npu

F16 = torch.float16


def floyd_operands(dtype):
    pairs = [(3, 5), (3, 7), (3, 7), (7, 5), (7, 5)]
    return [sample(2, 2, *pair, 8, dtype=dtype) for pair in pairs]


@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize("is_masked", [False, True])
def test_floyd_attention(dtype, is_masked, mode):
    hidden = (torch.rand(2, 1, 3, 1, 7) < 0.4 * is_masked) & (torch.arange(7) > 0)

    def formula(query, key_ij, value_ij, key_jk, value_jk):
        keys, values = (
            ij[:, :, :, None] + jk.transpose(2, 3)[:, :, None]
            for ij, jk in [(key_ij, key_jk), (value_ij, value_jk)]
        )
        scores = (keys @ query[..., None])[..., 0].mul(0.3).masked_fill(hidden, -torch.inf)
        greatest = scores.amax(-1, keepdim=True)
        statistics = greatest, (scores - greatest).exp().sum(-1, keepdim=True)
        output = (scores.softmax(-1)[..., None] * values).sum(-2)
        return *(x.expand(-1, -1, -1, -1, 8) for x in statistics), output

    mask = hidden if is_masked else None
    op = bound(torch_npu.npu_fused_floyd_attention, atten_mask=mask, scale_value=0.3)
    name = "npu::npu_fused_floyd_attention"
    check_formula(op, formula, *floyd_operands(dtype), op=name, path=mode)
    functions = (with_gradients(lambda *x, f=f: f(*x)[2]) for f in (op, formula))
    check_formula(*functions, *floyd_operands(dtype), op=f"{name}_backward", path=mode)


def test_floyd_attention_checks_the_pivots():
    tensors = floyd_operands(F16)
    op = torch_npu.npu_fused_floyd_attention
    assert_refused("`key_jk` has the shape", op, *tensors[:3], *tensors[1:3])


def layer_operands(heads=16):
    width = heads * 16
    inputs = [sample(rows, width, dtype=F16) for rows in (32, 64, 64)]
    weights = [sample(width, width, dtype=F16) / 16 for _ in range(4)]
    return [*inputs, *weights, *(sample(width, dtype=F16) for _ in range(4))]


def layer(tensors, bias, mask, dropout, in_float=True, heads=16):
    bias, mask = (x if x is None else x.to(tensors[0].device) for x in (bias, mask))
    return torch_npu.npu_multi_head_attention(
        *tensors[:6], bias, *tensors[6:], mask, heads, 16, 32, 16, dropout, in_float
    )


def bits(mask):
    return ((mask[:, None] >> torch.arange(8)) & 1).view(2, 16, 16, 32)


@pytest.mark.parametrize(("dropout", "in_float"), [(0, False), (0.5, True)])
def test_multi_head_attention(dropout, in_float, mode):
    bias, mask = sample(2, 1, 16, 32, dtype=F16), torch.randint(256, (2048,)).byte()

    def formula(*tensors):
        query, key, value = (
            linear(*tensors[i : i + 4 : 3], tensors[7 + i]).view(2, -1, 16, 16).transpose(1, 2)
            for i in range(3)
        )
        weights = (query @ key.mT / 4 + bias).softmax(-1) * (bits(mask) * 2 if dropout else 1)
        return linear((weights @ value).transpose(1, 2).reshape(32, -1), tensors[6], tensors[10])

    def without_key_bias(function):
        # The softmax cancels that bias, so its gradient is only rounding errors.
        return with_gradients(lambda *x: function(*x[:8], x[7].detach(), *x[8:]))

    tensors = layer_operands()
    del tensors[8]
    check_formula(
        without_key_bias(lambda *x: layer(x, bias, mask, dropout, in_float)[0]),
        without_key_bias(formula),
        *tensors,
        op="npu::npu_multi_head_attention_backward",
        path=mode,
    )


def test_multi_head_attention_returns_the_mask_that_it_drew():
    results = to_cpu(layer(to_npu(layer_operands()), torch.zeros(1, dtype=F16), None, 0.5))
    kept = bits(results[1])
    assert 0.45 < kept.float().mean() < 0.55
    torch.testing.assert_close(results[6], results[5].half() * kept * 2)


def test_the_card_needs_16_heads():
    def function(*tensors):
        return layer(tensors, torch.zeros(1, dtype=F16), None, 0, heads=2)

    assert_card_refuses("multiples of 16", function, *layer_operands(2))


@pytest.mark.parametrize("keep", [1, 0.5])
def test_attention_score(keep, mode):
    *operands, bias = [sample(2, 3, 6, size, dtype=F16) for size in (8, 8, 8, 6)]
    kept = []

    def function(*tensors):
        mask = bias.to(tensors[0].device)
        output, _, drawn = torch_npu.npu_fused_attention_score_fwd(*tensors, mask, 0.25, keep)
        kept.append(drawn)
        return output

    def formula(query, key, value):
        gains = kept[0].cpu().view(2, 3, 6, 6) / keep
        assert gains.all() == (keep == 1)
        weights = (query @ key.mT * 0.25 + bias).softmax(-1) * gains
        return (weights @ value).transpose(1, 2).reshape(12, 24)

    name = "npu::npu_fused_attention_score_backward"
    check_formula(with_gradients(function), with_gradients(formula), *operands, op=name, path=mode)
    if keep == 1:
        op = bound(
            torch_npu.npu_fused_attention_score, attention_mask=bias, scale=0.25, keep_prob=1
        )
        check_formula(op, formula, *operands, op="npu::npu_fused_attention_score", path=mode)


def test_attention_score_gradients_may_be_merged():
    *operands, bias = to_npu([sample(2, 3, 6, size, dtype=F16) for size in (8, 8, 8, 6)])
    output, softmax, mask = torch_npu.npu_fused_attention_score_fwd(*operands, bias, 0.25, 0.5)
    arguments = output, softmax, *operands, mask, 0.25, 0.5
    by_head = to_cpu(torch_npu.npu_fused_attention_score_backward(*arguments))
    merged = to_cpu(torch_npu.npu_fused_attention_score_grad(*arguments))
    torch.testing.assert_close(list(merged), [x.transpose(1, 2).reshape(12, 24) for x in by_head])
    with pytest.raises(NotImplementedError, match="transpose"):
        torch_npu.npu_fused_attention_score_grad(*arguments, True)
