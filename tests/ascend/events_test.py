"""Timed and interprocess events, and the streams that `npurt` creates."""

import ctypes
import multiprocessing

import pytest
import torch
from support import held_stream


def double_once_recorded(x, event, handle, pipe):
    opened = torch.npu.Event.from_ipc_handle(0, handle)
    pipe.recv()
    torch.npu.current_stream().wait_event(event)
    x.mul_(2)
    pipe.send((opened.query(), torch.npu.current_stream().query()))
    torch.npu.synchronize()


def test_an_event_orders_the_streams_of_two_processes():
    x, event = torch.ones(2, device="npu"), torch.npu.Event(interprocess=True)
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    arguments = x, event, event.ipc_handle(), theirs
    child = context.Process(target=double_once_recorded, args=arguments, daemon=True)
    child.start()
    with held_stream():
        x.add_(2)
        event.record()
        ours.send("recorded")
        assert ours.poll(120)
        assert ours.recv() == (False, False)
    event.synchronize()
    child.join()
    assert (child.exitcode, x.tolist()) == (0, [6, 6])


def test_bad_handles_and_identities_are_refused():
    gone = torch.npu.Event(interprocess=True).ipc_handle()
    for message, call in {
        "is gone": lambda: torch.npu.Event.from_ipc_handle(0, gone),
        "64 bytes": lambda: torch.npu.Event.from_ipc_handle(0, b"x"),
        "interprocess=True": lambda: torch.npu.Event().ipc_handle(),
        "enable_timing": lambda: torch.npu.Event(enable_timing=True, interprocess=True),
        "stream_id=999": lambda: torch.npu.Stream(stream_id=999, device_index=0, device_type=20),
        "Invalid device argument": lambda: torch.npu.memory_allocated(9),
    }.items():
        with pytest.raises(RuntimeError, match=message):
            call()


def test_an_event_tells_when_it_was_reached():
    first, second = (torch.npu.Event(enable_timing=True) for _ in range(2))
    first.record()
    torch.npu._sleep(5_000_000)
    second.record()
    assert second.recorded_time() - first.recorded_time() >= 4999


def test_the_runtime_makes_streams_and_checks_registrations():
    runtime, address = torch.npu.npurt(), ctypes.c_void_p()
    assert runtime.npuStreamCreate(ctypes.addressof(address)) == 0
    assert f"{address.value:#x}" in repr(torch.npu.ExternalStream(address.value))
    assert [bool(runtime.npuStreamDestroy(address.value)) for _ in range(2)] == [False, True]
    x = torch.ones(8)
    assert [bool(runtime.npuHostRegister(x.data_ptr(), 32, 2)) for _ in range(2)] == [False, True]
    assert runtime.npuHostUnregister(x.data_ptr()) == 0
