"""The vendor's operators that fill, copy or prefetch whole tensors, and one-hot's depth."""

from functools import partial

import torch
from support import assert_ran, sample
from vendor_support import assert_card_refuses, assert_refused, check_formula

import torch_npu


def test_one_fills_a_view(mode):
    def fill(x):
        torch_npu.one_(x[:, 1])
        return x

    formula = lambda x: x.index_fill(1, torch.tensor(1), 1)  # noqa: E731
    check_formula(fill, formula, sample(4, 3), op="npu::one_", path=mode)


def test_reshape_copies():
    reshape = partial(torch_npu.npu_reshape, shape=[4, 3])
    x = sample(2, 6).T
    check_formula(reshape, lambda x: x.reshape(4, 3), x, op="npu::npu_reshape", path="precompiled")
    out = torch.empty(4, 3).npu()
    reshape(x.npu(), out=out)
    assert torch.equal(out.cpu(), x.reshape(4, 3))
    assert_refused("`shape` is", reshape, sample(5))


def test_prefetch_checks_its_range():
    x = sample(2, 3).npu()
    assert torch_npu.npu_prefetch(x, x, 1000, 23) is None
    assert_ran("npu::npu_prefetch", "precompiled")
    assert_refused("max_size should be", torch_npu.npu_prefetch, sample(2), None, 0)
    assert_refused("offset should not", torch_npu.npu_prefetch, sample(2), None, 1, -1)
    assert_refused("offset out of range", torch_npu.npu_prefetch, sample(2), None, 1, 8)


def test_one_hot_infers_its_depth():
    labels = torch.tensor([4, 0, 2])
    hot = assert_card_refuses("does not infer", torch_npu.npu_one_hot, labels, depth=-1)
    assert torch.equal(hot, torch.eye(5)[labels])
