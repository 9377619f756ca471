import math

import pytest
import torch
from support import assert_ran, sample

import torch_npu

TRIANGLE = torch.ones(2048, 2048, dtype=torch.bool).triu(1)
QUERIES, KEYS = 203, 421
DISTANCE = torch.arange(KEYS) - torch.arange(QUERIES)[:, None]
SHIFT = KEYS - QUERIES
RANDOM = torch.rand(2, 1, QUERIES, KEYS, generator=torch.Generator()) < 0.3


def formula(query, key, value, kept, bias=0):
    key, value = (x.double().repeat_interleave(2, 1) for x in (key, value))
    scores = query.double() @ key.mT * 0.2 + bias
    return scores.masked_fill(~kept, -math.inf).softmax(-1).nan_to_num() @ value


def attend(query, key, value, **options):
    options = {k: v.npu() if torch.is_tensor(v) else v for k, v in options.items()}
    options |= {"num_heads": 4, "num_key_value_heads": 2, "scale_value": 0.2}
    return torch_npu.npu_prompt_flash_attention(query.npu(), key.npu(), value.npu(), **options)


def inputs(dtype):
    return [sample(2, h, n, 24, dtype=dtype) for h, n in [(4, QUERIES), (2, KEYS), (2, KEYS)]]


def assert_near(actual, expected):
    error = 4 * torch.finfo(actual.dtype).eps
    torch.testing.assert_close(actual.cpu().double(), expected, rtol=error, atol=error)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize(
    ("options", "kept"),
    [
        ({}, torch.tensor(True)),
        ({"atten_mask": RANDOM}, ~RANDOM & (DISTANCE <= 0)),
        ({"atten_mask": RANDOM, "sparse_mode": 1}, ~RANDOM),
        ({"atten_mask": TRIANGLE, "sparse_mode": 2}, DISTANCE <= 0),
        ({"atten_mask": TRIANGLE, "sparse_mode": 3}, DISTANCE <= SHIFT),
        (
            {"atten_mask": TRIANGLE, "sparse_mode": 4, "pre_tokens": 9, "next_tokens": 9},
            (DISTANCE - SHIFT).abs() <= 9,
        ),
        (
            {"actual_seq_lengths": [100], "actual_seq_lengths_kv": [400, 0]},
            (torch.arange(QUERIES)[:, None] < 100)
            & (torch.arange(KEYS) < torch.tensor([400, 0]).view(2, 1, 1, 1)),
        ),
    ],
)
def test_masks(options, kept, dtype, mode):
    tensors = inputs(dtype)
    assert_near(attend(*tensors, input_layout="BNSD", **options), formula(*tensors, kept))
    assert_ran("npu::npu_prompt_flash_attention", mode)


def test_layouts_and_bias(mode):
    tensors = inputs(torch.float16)
    bias = sample(1, 4, QUERIES, KEYS, dtype=torch.float16)
    expected = formula(*tensors, torch.tensor(True), bias).transpose(1, 2)
    assert_near(attend(*tensors, input_layout="BNSD_BSND", pse_shift=bias), expected)
    by_position = [x.transpose(1, 2) for x in tensors]
    assert_near(attend(*by_position, input_layout="BSND", pse_shift=bias), expected)
    assert_near(attend(*(x.flatten(2) for x in by_position), pse_shift=bias), expected.flatten(2))


def test_refusals():
    query, key, value = inputs(torch.float16)
    for message, options in {
        "input_layout must be": {"input_layout": "XYZ"},
        "needs 3 dimensions": {},
        "needs an atten_mask": {"input_layout": "BNSD", "sparse_mode": 2},
        "quantisation": {"quant_scale1": torch.ones(1)},
    }.items():
        with pytest.raises(RuntimeError, match=message):
            attend(query, key, value, **options)
    with pytest.raises(RuntimeError, match=r"derivative .* is not implemented"):
        attend(query.requires_grad_(), key, value, input_layout="BNSD").sum().backward()
