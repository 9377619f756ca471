"""Injected faults, and the vendor's detectors of them."""

import logging
import math
from collections import OrderedDict

import pytest
import torch
from support import run_python, sample
from torch import nn

import torch_npu
from cardless.debug import InjectFault
from torch_npu import asd

SPIKE = "A grad-norm spike may happen"
STRIKES = "feature detection detects abnormal results"


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_fault_changes_one_element_of_one_call(dtype):
    x = sample(3, 4, dtype=dtype).t()
    with InjectFault("aten::neg", 8 * dtype.itemsize - 1, call=1, element=5):
        on_cpu, first, second, third = x.neg(), *(x.npu().neg() for _ in range(3))
    assert torch.equal(first.cpu(), on_cpu)
    assert torch.equal(third.cpu(), on_cpu)
    on_cpu[1, 2] *= -1
    assert torch.equal(second.cpu(), on_cpu)


@pytest.mark.parametrize("grad_mode", [torch.no_grad, torch.inference_mode])
def test_a_fault_in_a_part_of_a_composed_op(grad_mode):
    x = sample(2, 2).npu()
    with grad_mode(), InjectFault("aten::mm"):
        y = torch.nn.functional.linear(x, x)
    assert y.isnan().tolist() == [[True, False], [False, False]]


def test_a_fault_in_the_backward_pass():
    x = sample(2, 2).npu().requires_grad_()
    with InjectFault(torch.ops.aten.mm, "nan", phase="backward"):
        y = x @ x.detach()
        y.sum().backward()
    assert (y.isnan().sum().item(), x.grad.isnan().sum().item()) == (0, 1)


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ({"op": "aten::nothing"}, ValueError, "must be an operator"),
        ({"fault": "zero"}, ValueError, "fault must be"),
        ({"phase": "both"}, ValueError, "phase must be"),
        ({"call": -1}, ValueError, "call must be"),
        ({"fault": 32}, ValueError, "has no fault 32"),
        ({"element": 2}, IndexError, "no element 2"),
        ({"output": 1}, IndexError, "output 1"),
        ({"call": 1}, RuntimeError, "No fault was injected"),
    ],
)
def test_a_fault_that_cannot_be_injected(arguments, error, words):
    x = sample(2).npu()
    with pytest.raises(error, match=words), InjectFault(**{"op": "aten::neg"} | arguments):
        x.neg()


def test_checksum_finds_and_repairs_a_product():
    a, b = (sample(*shape, dtype=torch.bfloat16).npu() for shape in [(2, 8, 16), (16, 32)])
    c = a @ b
    verdict = torch_npu.matmul_checksum(a, b, c)
    assert (verdict.device.type, verdict.item()) == ("npu", False)
    c[1, 2, 3] = 1000
    assert torch_npu.matmul_checksum(a, b, c).item()
    assert torch.equal(c, a @ b)
    with pytest.raises(TypeError, match="device type should be npu"):
        torch_npu.matmul_checksum(a.cpu(), b, c)
    with pytest.raises(ValueError, match="not the shape"):
        torch_npu.matmul_checksum(a, b, c[0])


@pytest.fixture
def start(monkeypatch, caplog):
    """Starts a detector for this test alone, and gives a step of training."""
    monkeypatch.setattr(nn.modules.module, "_global_forward_pre_hooks", OrderedDict())
    monkeypatch.setattr(torch, "matmul", torch.matmul)
    monkeypatch.setattr(torch.Tensor, "matmul", torch.Tensor.matmul)
    caplog.set_level(logging.INFO, "torch_npu.silent_check")
    torch.distributed.init_process_group(
        "fake", store=torch.distributed.HashStore(), rank=0, world_size=1
    )

    def start(dtype=torch.float32, **variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        asd._start_if_asked()
        model = nn.Sequential(*(nn.Linear(4, 4) for _ in range(4))).to("npu", dtype)
        x = sample(3, 4, dtype=dtype).npu()
        return lambda scale=1: (model(x).sum() * scale).backward()

    yield start
    torch.distributed.destroy_process_group()


@pytest.fixture
def clock(monkeypatch):
    minutes = [0]
    monkeypatch.setattr(asd._spikes, "_minutes", lambda: minutes[0])
    return minutes


def test_spikes_count_once_in_a_cooldown_and_strikes_warn(start, clock, caplog):
    step = start(NPU_ASD_CONFIG="enable:true,strikes_window:60")
    for scale in [1] * 10 + [0, 50]:
        step(scale)
    assert caplog.text == ""
    seen = []
    for clock[0] in (0, 4, 100, 110, 120):
        step(1e4)
        step()
        seen.append((caplog.text.count(SPIKE), caplog.text.count(STRIKES)))
    assert seen == [(1, 0), (1, 0), (2, 0), (3, 0), (4, 1)]
    assert "param name 3.weight" in caplog.text


def test_strikes_start_the_checksum_for_one_cooldown(start, clock, caplog):
    step = start(torch.bfloat16, NPU_ASD_CONFIG="enable:true,with_checksum:true,strikes_num:1")
    step(math.nan)
    x = torch.full((8, 8), 0.25, dtype=torch.bfloat16, device="npu")
    for clock[0], is_repaired in [(1, True), (6, False)]:
        with InjectFault("aten::mm", 14):
            product = torch.matmul(x, x)
        assert torch.equal(product, x @ x) == is_repaired
    assert caplog.text.count("The result of Matmul checksum is abnormal") == 1


def test_float16_switches_detection_off(start, caplog):
    step = start(torch.half, NPU_ASD_CONFIG="enable:true")
    with pytest.warns(UserWarning, match="float16"):
        step(math.nan)
    assert caplog.text == ""


def test_the_older_check_logs(start, caplog):
    start(NPU_ASD_ENABLE="1")(1e9)
    assert [record.levelname for record in caplog.records] == ["ERROR"]


def test_the_older_check_raises(start):
    step = start(NPU_ASD_ENABLE="2")
    step()
    with pytest.raises(RuntimeError, match=r"norm of nan in the gradient of 0\.weight"):
        step(math.nan)


def test_bad_settings(start):
    with pytest.raises(ValueError, match="NPU_ASD_ENABLE should be"):
        start(NPU_ASD_ENABLE="4")
    with pytest.raises(ValueError, match="NPU_ASD_CONFIG-enable should be"):
        start(NPU_ASD_CONFIG="enable:1")
    with pytest.warns(UserWarning, match="cooldown is invalid"):
        start(NPU_ASD_CONFIG="enable:true,cooldown:0")


def test_the_variables_are_read_at_import():
    script = """if True:
        import torch
        from cardless.debug import InjectFault
        torch.distributed.init_process_group(
            "gloo", store=torch.distributed.HashStore(), rank=0, world_size=1
        )
        with InjectFault("aten::mm", "nan", phase="backward"):
            torch.nn.Linear(2, 2).npu()(torch.ones(2, 2).npu()).sum().backward()
    """
    variables = {"TORCH_NPU_LOGS": "silent", "GLOO_SOCKET_IFNAME": "lo"}
    result = run_python("-c", script, NPU_ASD_CONFIG="enable:true", **variables)
    assert (result.returncode, result.stderr.count(SPIKE)) == (0, 1), result.stderr
