"""The device in PyTorch's own profiler."""

import json

import pytest
import torch
from support import run_script
from torch.profiler import ProfilerActivity, profile, record_function, schedule

import cardless

BOTH = [ProfilerActivity.CPU, ProfilerActivity.PrivateUse1]


def test_kernels_are_on_their_streams_and_tied_to_their_ops(tmp_path, mode):
    x, side = torch.randn(256, 256).npu(), torch.npu.Stream()
    with profile(activities=BOTH, profile_memory=True) as profiler:
        with record_function("block"):
            y = (x @ x).relu()
        side.wait_stream(torch.npu.current_stream())
        with torch.npu.stream(side):
            y.exp().cpu()

    ops = {event.name: event for event in profiler.events()}
    assert [kernel.name for kernel in ops["aten::mm"].kernels] == ["kernel mm"]
    assert ops["aten::relu"].device_time_total > 0
    assert ops["aten::mm"].device_memory_usage == x.nbytes

    profiler.export_chrome_trace(str(tmp_path / "trace.json"))
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    on_device = {e["name"]: e for e in events if e.get("cat") in ("kernel", "gpu_memcpy")}
    assert {name: event["tid"] for name, event in on_device.items()} == {
        "kernel mm": 0,
        "kernel relu": 0,
        "kernel exp": side.stream_id,
        "Memcpy copy_": side.stream_id,
    }
    product = on_device["kernel mm"]
    moving = 3 * x.nbytes / (1.6 * 2**40 * 0.6)
    assert product["args"]["estimated card time (us)"] == pytest.approx(5 + moving * 1e6)
    flow = [e["ph"] for e in events if e.get("id") == product["args"]["correlation"]]
    assert sorted(flow) == ["f", "s"]
    assert any(e.get("cat") == "gpu_user_annotation" and "block" in e["name"] for e in events)


def test_a_schedule_keeps_only_its_active_steps():
    x, counts = torch.ones(8).npu(), []

    def count(profiler):
        counts.append(sum(event.name == "kernel exp" for event in profiler.events()))

    steps = schedule(wait=1, warmup=1, active=2, repeat=2)
    with profile(activities=BOTH, schedule=steps, on_trace_ready=count) as profiler:
        for _ in range(9):
            x.exp()
            torch.npu.synchronize()
            profiler.step()
    assert counts == [2, 2]


def test_what_was_queued_before_a_profile_is_not_in_it():
    x = torch.ones(8).npu()
    hold = cardless._C.Hold()
    x.exp()
    with profile(activities=BOTH) as profiler:
        hold.release()
        x.sin()
    assert [e.name for e in profiler.events() if e.name.startswith("kernel")] == ["kernel sin"]


def test_musa_has_kernels_but_no_estimates(tmp_path):
    source = f"""
        import torch
        from torch.profiler import ProfilerActivity as Activity, profile
        with profile(activities=[Activity.CPU, Activity.MUSA]) as profiler:
            torch.ones(8, device="musa").exp()
        profiler.export_chrome_trace({str(tmp_path / "trace.json")!r})
        print(profiler.key_averages().table())
    """
    table = run_script(source, CARDLESS_VENDOR="musa")
    assert "Self MUSA" in table
    assert "kernel exp" in table
    assert "estimated" not in (tmp_path / "trace.json").read_text()
