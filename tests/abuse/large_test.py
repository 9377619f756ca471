"""Tensors whose elements a 32-bit index cannot count."""

import pytest
import torch
from support import assert_ran
from torch.nn import functional

COLUMNS = 2**16
ROWS = 2**15 + 3
COUNT = ROWS * COLUMNS


@pytest.fixture
def x():
    """Zeros, but for a 5 at the end."""
    x = torch.zeros(COUNT, dtype=torch.int8, device="npu")
    x[-1] = 5
    yield x
    del x
    torch.npu.empty_cache()


def test_formulas_and_reductions(x, mode):
    x += 1
    assert x.sum().item() == COUNT + 5
    assert x.view(ROWS, COLUMNS).amax(0)[-2:].tolist() == [1, 6]
    assert x.view(ROWS, COLUMNS).amax(1)[-2:].tolist() == [1, 6]
    assert x[:: COUNT - 1].neg().tolist() == [-1, -6]
    assert (x > 1).count_nonzero().item() == 1
    assert_ran("aten::sum", mode)


def test_indices(x):
    last = torch.tensor([COUNT - 1], device="npu")
    assert x.argmax().item() == x.nonzero().item() == COUNT - 1
    assert [x[last].item(), x.gather(0, last).item(), x.index_select(0, last).item()] == [5] * 3
    x.index_add_(0, last, x[-1:].clone()).scatter_(0, last - 1, 7)[last - 2] = 3
    assert x[-3:].tolist() == [3, 7, 10]
    assert functional.embedding(last // COLUMNS, x.view(ROWS, COLUMNS))[0, -1].item() == 10
    assert_ran("aten::nonzero", "precompiled")


def test_copies(x):
    assert x.flip(0)[:2].tolist() == [5, 0]
    assert torch.cat([x[1:], x[:1]])[-3:].tolist() == [0, 5, 0]
    assert x.cpu()[-2:].tolist() == [0, 5]


def test_a_product(x, mode):
    weights = torch.ones(COLUMNS, 8, dtype=torch.int8, device="npu")
    assert torch._int_mm(x.view(ROWS, COLUMNS), weights)[-2:, 0].tolist() == [0, 5]
    assert_ran("aten::_int_mm", mode)
