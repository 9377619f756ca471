"""`torch_npu.utils.FlopsCounter`, against counts that are derived from the shapes."""

import contextlib

import pytest
import torch
from support import sample
from torch.nn import functional

import torch_npu
from torch_npu.utils import FlopsCounter


def test_flops_with_a_pause_and_a_backward_pass():
    x, weight = sample(3, 4).npu().requires_grad_(), sample(5, 4).npu().requires_grad_()
    counter, product = FlopsCounter(), 2 * 3 * 4 * 5
    counter.start()
    y = functional.linear(x, weight).relu()
    sample(3, 3) @ sample(3, 3)
    counter.pause()
    functional.linear(x, weight)
    counter.resume()
    y.sum().backward()
    counted = counter.get_flops()
    counter.stop()
    assert counted == [3 * product, 4 * product]
    assert counter.get_flops() == [0, 0]


@pytest.mark.parametrize("context", [contextlib.nullcontext, torch.inference_mode])
@pytest.mark.parametrize(
    ("function", "flops"),
    [
        (lambda x: functional.conv2d(x, x), 2 * 2 * 2 * (3 * 5 * 16)),
        (lambda x: functional.scaled_dot_product_attention(x, x, x), 4 * 6 * 25 * 16),
        (lambda x: torch_npu.npu_fusion_attention(x, x, x, 5, "BSND"), 4 * 10 * 9 * 16),
        (
            lambda x: torch_npu.npu_fusion_attention(
                *[x[0]] * 3, 5, "TND", actual_seq_qlen=[1, 3], actual_seq_kvlen=[1, 3]
            ),
            4 * 5 * (1 + 4) * 16,
        ),
    ],
)
def test_flops_of_convolution_and_attention(function, flops, context):
    with context(), FlopsCounter() as counter:
        function(sample(2, 3, 5, 16).npu())
        assert counter.get_flops() == [flops, flops]
