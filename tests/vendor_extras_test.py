"""The smaller parts of torch_npu: shared events, probes, storages, switches and settings."""

import ctypes
import multiprocessing

import pytest
import torch
from support import held_stream, run_python

import torch_npu
from torch_npu.testing import testcase
from torch_npu.utils import collect_env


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


def test_a_graph_prints_and_saves_at_each_replay(tmp_path, capsys):
    x, graph = torch.zeros(2, device="npu"), torch.npu.NPUGraph()
    with torch.npu.graph(graph):
        torch_npu.print_npugraph_tensor(x.add_(1), tensor_name="x")
        torch_npu.save_npugraph_tensor(x, save_path=str(tmp_path / "x"))
        x.mul_(10)
    with held_stream():
        graph.replay()
        graph.replay()
        assert capsys.readouterr().out == ""
    torch.npu.synchronize()
    assert capsys.readouterr().out.splitlines() == [
        f"x=tensor([{n}., {n}.]), shape=(2,), dtype=torch.float32" for n in (1, 11)
    ]
    assert torch.load(tmp_path / "x_device_0_0.pt").tolist() == [11, 11]
    with pytest.raises(ValueError, match="a folder that exists"):
        torch_npu.save_npugraph_tensor(x, save_path=str(tmp_path / "no" / "x"))

    graph.super_kernel_optimize({"dcci_after_kernel_end": ["add"]})
    with pytest.raises(RuntimeError, match=r"\['dcci_after_kernel_end'\]\[0\] must be str"):
        graph.super_kernel_optimize({"dcci_after_kernel_end": [1]})


def test_a_tensor_moves_into_a_buffer():
    buffer, x = torch.arange(8.0, device="npu"), torch.zeros(2, 2, device="npu")
    column = x[:, 1]
    torch_npu.npu_change_data_ptr(x, buffer, 3)
    assert x.tolist() == [[3, 4], [5, 6]]
    column.neg_()
    assert (column.tolist(), buffer[4:7].tolist()) == ([-4, -6], [-4, 5, -6])
    assert [torch_npu.get_storage_size(t) for t in (x, buffer[:2])] == [4, 8]
    with pytest.raises(RuntimeError, match="do not fit"):
        torch_npu.npu_change_data_ptr(x, buffer, 5)


def test_swapped_tensors_and_weak_aliases_hold_none_of_the_card():
    before = torch.npu.memory_allocated()
    swapped = torch_npu.empty_with_swapped_memory([3, 4], dtype=torch.half, device="npu")
    x = swapped.fill_(2) + 1
    alias = torch_npu._C._weak_ref_tensor(x[1])
    assert alias.tolist() == [3] * 4
    del x
    assert torch.npu.memory_allocated() == before


def test_the_switches_are_restored():
    with torch.npu.sdp_kernel(enable_flash=False), torch.npu.aclnn.flags(allow_hf32=False):
        assert (torch.npu.flash_sdp_enabled(), torch.npu.conv.allow_hf32) == (False, False)
    assert (torch.npu.flash_sdp_enabled(), torch.npu.aclnn.allow_hf32) == (True, True)


def test_a_part_of_a_model_is_deterministic_both_ways():
    seen = []
    x = torch.ones(2, device="npu", requires_grad=True)
    inside = torch.npu.enable_deterministic_with_backward(x) * 2
    inside.register_hook(lambda _: seen.append(torch.are_deterministic_algorithms_enabled()))
    torch.npu.disable_deterministic_with_backward(inside).sum().backward()
    assert [*seen, torch.are_deterministic_algorithms_enabled()] == [True, False]


def test_deterministic_algorithms_fill_new_memory():
    x = torch.zeros(1, dtype=torch.int8, device="npu")
    torch.use_deterministic_algorithms(True)
    try:
        assert torch.empty(3, device="npu").isnan().all()
        assert x.resize_(3).tolist() == [0, 127, 127]
    finally:
        torch.use_deterministic_algorithms(False)


def test_the_toolkits_settings_are_checked_at_the_start(tmp_path):
    (config := tmp_path / "acl.json").write_text("{}")
    source = "import torch; print('imported'); torch.ones(1, device='npu')"
    result = run_python("-c", source, TORCH_ACL_INIT_CONFIG_PATH=str(config), ACL_OP_INIT_MODE="7")
    assert result.stdout == "imported\n"
    assert "lacks 'defaultDevice'" in result.stderr
    assert "ACL_OP_INIT_MODE not in" in result.stderr


def test_the_environment_report_names_the_versions(monkeypatch):
    monkeypatch.setattr(torch.utils.collect_env, "get_pretty_env_info", lambda: "PyTorch")
    assert collect_env.get_pretty_env_info().splitlines()[::3] == ["PyTorch", "CANN version: 9.0.0"]


def test_equal_infinities_still_need_to_be_allowed():
    compare, x = testcase.TestCase().assertEqual, torch.tensor([1, torch.inf])
    compare(x, x + 1e-7, allow_inf=True)
    with pytest.raises(AssertionError, match="differ by nan"):
        compare(x, x)
