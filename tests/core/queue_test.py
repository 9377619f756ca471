"""Launches are queued as records, and run beside the host."""

import time

import pytest
import torch
from support import held_stream

import cardless


def test_a_launch_records_what_it_touches():
    x = torch.zeros(4, 6, device="npu:1")
    with torch.npu.device(1), held_stream() as hold:
        doubled = x[:, :3] * 2
        x.add_(doubled[0, 0])
        multiply, add = hold.launches()

    assert (multiply.op, multiply.device, multiply.stream) == ("aten::mul", 1, 0)
    assert (add.op, add.sequence) == ("aten::add_", multiply.sequence + 1)
    assert multiply.threads == torch.get_num_threads()
    source, number, result = multiply.operands
    assert (source.access, number.access, result.access) == ("read", "captured", "write")
    assert (source.sizes, source.strides) == ([3, 4], [1, 6])
    allocations = [operand.allocation for operand in add.operands if operand.access != "captured"]
    assert allocations == [source.allocation, result.allocation, source.allocation]


def test_a_reused_address_is_a_new_allocation():
    with held_stream() as hold:
        addresses = [torch.zeros(9, device="npu").data_ptr() for _ in range(2)]
        first, second = (launch.operands[-1].allocation for launch in hold.launches())
    assert addresses[0] == addresses[1]
    assert first != second


def test_arguments_are_captured_at_the_call():
    scalar, upload = torch.tensor(2.0), torch.ones(3)
    with held_stream():
        result = upload.to("npu", non_blocking=True) * scalar
        scalar.fill_(9)
        upload.fill_(9)
        assert not torch.accelerator.current_stream().query()
    assert result.tolist() == [2, 2, 2]


def test_work_runs_without_a_wait():
    torch.ones(3, device="npu").exp()
    deadline = time.monotonic() + 60
    while not torch.accelerator.current_stream().query():
        assert time.monotonic() < deadline
    assert cardless.stats()["syncs"] == 0
    torch.accelerator.synchronize()
    assert cardless.stats()["syncs"] == 1


def test_a_copy_between_devices_waits_for_both():
    source = torch.zeros(3, device="npu:0")
    with held_stream():
        copied = source.add_(1).to("npu:1") + 1
        assert not torch.accelerator.current_stream(1).query()
    assert copied.tolist() == [2, 2, 2]


def test_the_mode_switches_at_any_time():
    x = torch.zeros(3, device="npu")
    for jit in (True, False, True, False):
        torch.npu.set_compile_mode(jit_compile=jit)
        assert torch.npu.is_jit_compile_false() is not jit
        x += 1
    assert x.tolist() == [4, 4, 4]
    if cardless._C.settings().isa != "baseline":
        stats = cardless.stats()
        assert stats["jit"]["aten::add_"] == stats["precompiled"]["aten::add_"] == 2


@pytest.mark.parametrize(
    "use",
    [
        lambda x, index: x[index],
        lambda x, index: x.clone().index_put_((index,), x[:3]),
        lambda x, index: x.view(2, 5)[:, index],
    ],
)
def test_a_pinned_argument_is_read_at_the_call(use, mode):
    x, index = torch.arange(10.0), torch.tensor([4, 2, 3]).pin_memory()
    expected, on_device = use(x, index), x.npu()
    with held_stream():
        result = use(on_device, index)
        index.zero_()
    assert torch.equal(result.cpu(), expected)


def test_a_pinned_argument_is_read_after_the_download_that_fills_it():
    x, chosen = torch.arange(10.0).npu(), torch.tensor([4, 2, 3]).npu()
    index = torch.zeros(3, dtype=torch.int64).pin_memory()
    torch.npu._sleep(50_000_000)
    index.copy_(chosen, non_blocking=True)
    assert x[index].tolist() == [4, 2, 3]
