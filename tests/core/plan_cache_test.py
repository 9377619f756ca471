"""A call that repeats has its plan replayed. Nothing but the time shows that."""

import pytest
import torch
from support import assert_ran, sample, to_cpu, to_npu
from torch.nn import functional
from torch.utils._pytree import tree_leaves

import cardless

# A call's plan is logged when it is met again, and replayed from the third time on.
WARM = 3


def replays(function, *arguments):
    """Gives the function's result, and how many plans it replayed."""
    before = cardless._C.replayed_plans()
    return function(*arguments), cardless._C.replayed_plans() - before


def warm(function, *arguments):
    for _ in range(WARM):
        function(*arguments)


CALLS = {
    "aten::add": lambda x, y: x[1:, 2:] + y[0, :-2],
    "aten::mul_": lambda x, y: x[:, 3].mul_(y[:, 1]),
    "aten::sub": lambda x, y: torch.sub(x[0], 2, out=y[2]),
    "aten::var_mean": lambda x, _: torch.var_mean(x[1:].T, 0),
    "aten::native_layer_norm": lambda x, y: torch.native_layer_norm(x, (9,), y[1], y[2], 0.1),
    "aten::addmm": lambda x, y: torch.addmm(x[0, :6], x, y.T, alpha=2),
    "aten::convolution": lambda x, y: functional.conv1d(x[None], y.view(3, 6, 3), padding=1),
}


@pytest.mark.parametrize("op", CALLS)
def test_a_replay_computes_on_the_new_tensors(op, mode):
    kept = []
    for _ in range(WARM + 1):
        arguments = sample(6, 9), sample(6, 9)
        kept.append(to_npu(arguments))
        cardless.reset_stats()
        actual, count = replays(CALLS[op], *kept[-1])
        assert_ran(op, mode)
        expected = CALLS[op](*arguments)
        torch.testing.assert_close(to_cpu((actual, kept[-1])), (expected, arguments))
        assert [x.stride() for x in tree_leaves(actual)] == [
            x.stride() for x in tree_leaves(expected)
        ]
    assert count == 1


@pytest.mark.usefixtures("without_rules")
def test_all_that_a_plan_can_see_is_in_its_key():
    x, n = sample(4, 4), torch.arange(4)
    calls = [
        lambda x, _: x * 2,
        lambda x, _: x * 3,
        lambda x, _: x * -0.0,
        lambda x, _: x * 0.0,
        lambda x, _: x.T * 2,
        lambda x, _: x.half() * 2,
        lambda x, _: x.sum(0),
        lambda x, _: x.sum(1),
        lambda x, _: x.sum(1, keepdim=True),
        lambda x, _: functional.gelu(x * 3),
        lambda x, _: functional.gelu(x * 3, approximate="tanh"),
        lambda _, n: n * 2,
        lambda _, n: n * 2.0,
        lambda _, n: n[1].int() * 2,
        lambda _, n: n[1].int() * torch.tensor(2),
    ]
    on_device = x.npu(), n.npu()
    for call in calls * (WARM + 1):
        actual, expected = call(*on_device).cpu(), call(x, n)
        torch.testing.assert_close(actual, expected)
        zeros = actual == 0
        assert torch.equal(actual[zeros].signbit(), expected[zeros].signbit())


def test_the_default_dtype_is_in_the_key():
    n = torch.arange(4).npu()
    warm(torch.sigmoid, n)
    torch.set_default_dtype(torch.float16)
    try:
        assert n.sigmoid().dtype == torch.float16
    finally:
        torch.set_default_dtype(torch.float32)


def test_an_overlap_is_still_refused():
    x, other = torch.ones(9).npu(), torch.ones(9).npu()
    warm(torch.Tensor.add_, x[1:], other[:-1])
    with pytest.raises(RuntimeError, match="refer to a single memory location"):
        x[1:].add_(x[:-1])
    warm(torch.Tensor.add_, x[:4], x[4:8])
    with pytest.raises(RuntimeError, match="refer to a single memory location"):
        x[:4].add_(x[2:6])


def test_a_storage_that_has_shrunk_is_still_refused():
    x = torch.ones(999).npu()
    warm(torch.neg, x)
    x.untyped_storage().resize_(8)
    with pytest.raises(RuntimeError, match="its storage was resized"):
        x.neg()


def test_an_out_tensor_is_resized_each_time():
    x = sample(7)
    for _ in range(WARM + 1):
        out = torch.empty(9, device="npu").resize_(0)
        assert torch.equal(torch.neg(x.npu(), out=out).cpu(), -x)


def test_a_replay_draws_the_next_random_numbers():
    x = torch.empty(77).npu()

    def draws():
        torch.manual_seed(5)
        return torch.stack([x.uniform_().cpu() for _ in range(WARM + 1)])

    first = draws()
    second, count = replays(draws)
    assert count == WARM + 1
    assert torch.equal(first, second)
    assert len(first.unique(dim=0)) == WARM + 1


def test_a_replay_takes_the_same_memory():
    x, weight = sample(2, 3, 31, 17).npu(), sample(5, 3, 3, 3).npu()

    def usage():
        torch.npu.reset_peak_memory_stats()
        result = functional.conv2d(x, weight, padding=1)
        return result.data_ptr(), torch.npu.memory_allocated(), torch.npu.max_memory_allocated()

    first = usage()
    warm(usage)
    assert replays(usage) == (first, 1)


def test_a_bad_index_still_fails_late():
    table, index = sample(5, 3).npu(), torch.tensor([1, 4]).npu()
    warm(functional.embedding, index, table)
    with pytest.raises(IndexError, match="index 5 is out of bounds"):
        functional.embedding(index + 1, table).sum().item()


def test_many_different_calls_keep_their_values():
    """There are more of them than the cache holds."""
    total = torch.zeros(2, dtype=torch.int64).npu()
    for step in range(6000):
        warm(total.add_, step)
    assert total.tolist() == [WARM * sum(range(6000))] * 2
