"""The vendor's lesser names, which vLLM, SGLang, DeepSpeed and MindSpeed rely on."""

import pickletools
import threading
from multiprocessing.reduction import ForkingPickler

import pytest
import torch
from support import held_stream

import torch_npu
from torch_npu.distributed.fsdp import fully_shard
from torch_npu.op_plugin.atb._atb_ops import _register_atb_extensions

NZ = torch_npu.Format.FRACTAL_NZ


def test_names():
    _register_atb_extensions()
    assert fully_shard is torch.distributed.fsdp.fully_shard
    assert torch.qint8 in torch_npu.unsupported_dtype
    assert torch_npu.npu._backends.get_soc_version() == 223
    assert not hasattr(torch_npu._C._distributed_c10d.ProcessGroupHCCL.Options(), "__dict__")


def test_the_generators_state_is_chosen_by_the_index_alone():
    torch.npu.set_rng_state(torch.Generator("npu").manual_seed(5).get_state(), device="cuda:1")
    assert torch.npu.default_generators[1].initial_seed() == 5
    assert torch.equal(torch.npu.get_rng_state("cuda"), torch.npu.get_rng_state(0))


def test_a_pickle_names_the_vendors_function():
    payload = ForkingPickler.dumps(torch.ones(0, device="npu"))
    texts = [text for _, text, _ in pickletools.genops(bytes(payload)) if isinstance(text, str)]
    assert texts[:2] == ["torch_npu.multiprocessing.reductions", "rebuild_npu_tensor"]
    assert ForkingPickler.loads(payload).device.type == "npu"


def test_a_host_function_runs_in_stream_order():
    stream, calls = torch.npu.current_stream(), []
    torch.npu._subscribe_report(stream)
    with held_stream():
        torch.npu._launch_host_func(stream, calls.append, "later")
        calls.append("first")
    stream.synchronize()
    torch.npu._unsubscribe_report(stream)
    assert calls == ["first", "later"]


def test_thousands_of_host_functions_share_one_thread():
    stream, calls = torch.npu.current_stream(), []
    for i in range(5000):
        torch.npu._launch_host_func(stream, lambda i: calls.append((i, threading.get_ident())), i)
    stream.synchronize()
    assert calls == [(i, calls[0][1]) for i in range(5000)]


def test_the_error_of_a_host_function_reaches_the_thread_hook(monkeypatch):
    stream, errors = torch.npu.current_stream(), []
    monkeypatch.setattr(threading, "excepthook", lambda details: errors.append(details.exc_type))
    torch.npu._launch_host_func(stream, lambda divisor: 1 / divisor, 0)
    stream.synchronize()
    assert errors == [ZeroDivisionError]


def test_formats_are_operators_too(monkeypatch):
    monkeypatch.setattr(torch_npu.npu.npu_config, "_allows_internal_formats", lambda: True)
    ops, x = torch.ops.npu, torch.randn(32, 16).npu()
    tiled = ops._npu_format_cast(x, NZ)
    made = ops.empty_with_format([32, 16], dtype=torch.float16, acl_format=NZ)
    assert [ops.get_npu_format(each) for each in (x, tiled, made)] == [2, NZ, NZ]
    assert (made.dtype, made.device.type, ops.get_storage_size(made)) == (torch.half, "npu", 512)
    assert torch.equal(ops.npu_format_cast(x, made), x)
    assert ops.get_npu_format(ops.npu_format_cast_(x, NZ, customize_dtype=None)) == NZ
    with pytest.raises(NotImplementedError, match=r"`customize_dtype` is torch\.int8"):
        torch_npu.npu_format_cast(x, NZ, customize_dtype=torch.int8)
