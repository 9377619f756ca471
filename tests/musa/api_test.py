"""`torch.musa`, and what the vendor adds to PyTorch."""

import copy
import importlib.metadata

import pytest
import torch
import torch.nn.functional as F
from support import assert_ran, check, loose, run_cardless, run_python, run_script, with_gradients
from torch import nn

import cardless
import torch_musa

SHOWN = """
    import importlib.metadata as m, importlib.util as u, torch
    for find in (u.find_spec, lambda name: list(m.distributions(name=name))):
        print(*filter(find, ["torch_npu", "torch_musa"]))
"""


def test_the_version_is_that_of_the_release_that_is_followed():
    assert torch_musa.__version__ == torch_musa.version.__version__ == "2.7.1"
    assert importlib.metadata.version("torch_musa") == torch_musa.__version__


@pytest.mark.parametrize(("vendor", "package"), [(" MUSA ", "torch_musa"), ("", "torch_npu")])
def test_only_the_chosen_vendor_can_be_found(vendor, package):
    assert run_script(SHOWN, CARDLESS_VENDOR=vendor) == f"{package}\n{package}"


@pytest.mark.parametrize("first", ["torch", "torch_musa"])
def test_a_program_may_choose_the_vendor_before_it_imports_pytorch(first):
    source = f"""
        import os
        os.environ["CARDLESS_VENDOR"] = "musa"
        import {first}, torch, torch_musa
        print(torch.musa is torch_musa, hasattr(torch, "npu"), torch.ones(1).musa().device)
    """
    assert run_script(source, CARDLESS_VENDOR="ascend") == "True False musa:0"


@pytest.mark.parametrize(
    ("chip", "facts"),
    [
        ("", "MTT S4000 (2, 2) 48 True"),
        ("mtt s80", "MTT S80 (2, 1) 16 False"),
        ("MTT S5000", "MTT S5000 (3, 1) 80 True"),
    ],
)
def test_each_chip_describes_itself(chip, facts):
    source = """
        import torch_musa as musa
        gib = musa.get_device_properties(0).total_memory >> 30
        print(musa.get_device_name(), musa.get_device_capability(), gib, musa.is_tf32_supported())
    """
    assert run_script(source, CARDLESS_SOC=chip) == facts


def test_info_names_the_vendor():
    assert "musa, as torch_musa" in run_cardless("info").stdout


def test_a_bare_index_and_pinning_mean_musa():
    assert torch.ones(2).to(1).device == torch.device("musa:1")
    assert nn.Linear(2, 2).musa().weight.is_musa
    assert torch.ones(2).pin_memory().is_pinned()
    assert torch.ones(2).type(torch.musa.HalfTensor).type() == "torch.musa.HalfTensor"


def test_streams_and_events_have_the_vendors_names():
    stream, event = torch.musa.Stream(device=1), torch.musa.Event()
    assert event.device is None
    assert stream.record_event(event).device == torch.device("musa:1")
    assert torch.musa.default_stream().musa_stream == 0
    assert torch.musa.ExternalStream(stream.musa_stream, 1) == stream
    assert repr(stream) == f"torch_musa.Stream device=musa:1 musa_stream={stream.musa_stream:#x}"


def test_statistics_are_summed_over_devices():
    before = torch.musa.memory_stats_all()["allocated_bytes.all.current"]
    held = [torch.empty(1024, device=index) for index in range(2)]
    after = torch.musa.memory_stats_all()["allocated_bytes.all.current"]
    assert after - before == sum(tensor.nbytes for tensor in held)


def test_a_pool_is_active_while_it_is_used():
    pool = torch.musa.MemPool()
    with torch.musa.use_mem_pool(pool):
        assert torch.musa.MemPoolContext.active_pool() is pool
        address = torch.ones(4, device="musa").data_ptr()
    assert torch.musa.MemPoolContext.active_pool() is None
    assert [segment["address"] for segment in pool.snapshot()] == [address]


def test_a_seed_and_a_fork_repeat_the_numbers():
    torch.musa.manual_seed(3)
    with torch.musa.fork_rng(devices=[0]):
        first = torch.rand(5, device="musa")
    assert torch.equal(first, torch.rand(5, device="musa"))


def test_autocast_has_cudas_lists_and_is_what_a_bare_question_means():
    x = torch.ones(1, 1, 2, 2, device="musa")
    with torch.musa.amp.autocast(dtype=torch.bfloat16):
        assert torch.is_autocast_enabled()
        assert not torch.is_autocast_enabled("cpu")
        assert (x @ x).dtype == torch.bfloat16
        assert F.interpolate(x @ x, scale_factor=2).dtype == torch.float32
        torch.set_autocast_enabled(False)
        assert (x @ x).dtype == torch.float32


def test_the_scaler_skips_a_step_that_overflowed():
    weight = nn.Parameter(torch.ones(2, device="musa"))
    optimizer, scaler = torch.optim.SGD([weight], lr=1), torch.musa.amp.GradScaler(4.0)
    for factor in (torch.inf, 0.5):
        optimizer.zero_grad()
        scaler.scale((weight * factor).sum()).backward()
        scaler.step(optimizer)
        scaler.update()
    assert (weight.tolist(), scaler.get_scale()) == ([0.5, 0.5], 2)


def test_a_converted_import_gives_the_same_class():
    from torch_musa.amp.grad_scaler import GradScaler

    assert GradScaler is torch.musa.amp.GradScaler


def test_mudnn_keeps_its_flag():
    with torch.backends.mudnn.flags(allow_tf32=False):
        assert not torch.backends.mudnn.allow_tf32
    assert torch.backends.mudnn.allow_tf32


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_swish_glu_matches_its_formula(dtype, mode):
    def run(x):
        if x.is_musa:
            return nn.SwishGLU()(x)
        return x[..., :4] * x[..., :4].sigmoid() * x[..., 4:]

    x = torch.randn(3, 5, 8).to(dtype)
    check(with_gradients(run), x, op="aten::silu", path=mode, exact=dtype, **loose(dtype))


@pytest.mark.parametrize("batch_first", [False, True])
@pytest.mark.parametrize("layout", ["halves", "interleaved", "latent"])
def test_rope_is_a_product_of_complex_numbers(layout, batch_first, mode):
    x, angles = torch.randn(5, 2, 3, 8), torch.randn(5, 4)
    real, imaginary = x.double().chunk(2, -1) if layout == "halves" else (x[..., ::2], x[..., 1::2])
    turned = torch.complex(real, imaginary) * torch.exp(1j * angles.double())[:, None, None]
    if layout == "interleaved":
        expected, angles = torch.view_as_real(turned).flatten(-2), angles.repeat_interleave(2, -1)
    else:
        expected, angles = torch.cat([turned.real, turned.imag], -1), angles.repeat(1, 2)

    module = nn.RoPE(angles, layout == "interleaved", batch_first, layout == "latent").musa()
    actual = module(x.musa().transpose(0, int(batch_first))).transpose(0, int(batch_first))
    torch.testing.assert_close(actual.cpu(), expected.float())
    assert_ran("aten::mul", mode)


def test_the_extra_functions_name_what_is_wrong():
    with pytest.raises(RuntimeError, match=r"even last dimension, but has \[3\]"):
        F.swish_glu(torch.ones(3, device="musa"))
    with pytest.raises(RuntimeError, match=r"\[5, 1, 1, 2\] and \[4, 2\]"):
        F.rope(torch.ones(5, 1, 1, 2, device="musa"), torch.ones(4, 2, device="musa"))


@pytest.mark.parametrize("source", ["cpu", "musa"])
def test_data_parallel_gives_the_gradients_of_one_device(source):
    reference, x = nn.Sequential(nn.Linear(4, 3), nn.Tanh()), torch.randn(7, 4)
    model, devices = copy.deepcopy(reference).musa(), set()
    model.register_forward_hook(lambda _, inputs, output: devices.add(output.device.index))
    nn.DataParallel(model)(x.to(source)).square().sum().backward()
    reference(x).square().sum().backward()
    assert devices == {0, 1}
    torch.testing.assert_close(model[0].weight.grad.cpu(), reference[0].weight.grad)


def test_the_compile_mode_chooses_the_kernel(mode):
    torch.ones(4).musa().exp()
    assert_ran("aten::exp", mode)


def test_what_needs_the_toolkit_says_so():
    with pytest.raises(NotImplementedError, match="toolkit"):
        torch_musa.musart()
    assert cardless.findings() == []


@pytest.mark.parametrize(
    ("statement", "variables", "phrase"),
    [
        (
            "torch.empty(1 << 30, device='musa')",
            {"CARDLESS_MEMORY": "64MiB"},
            "OutOfMemoryError: MUSA out of memory. Tried to allocate 4.00 GiB. GPU 0 has",
        ),
        ("torch.musa.get_device_name(2)", {}, "AssertionError: Invalid device id"),
        ("torch.musa.init()", {"MUSA_VISIBLE_DEVICES": ""}, "MUSA_VISIBLE_DEVICES is not"),
        ("torch.musa.init()", {"CARDLESS_SOC": "Ascend910B3"}, "one of MTT S4000, MTT S80"),
        ("torch.musa.init()", {"PYTORCH_MUSA_ALLOC_CONF": "page_size:1g"}, '"page_size"'),
        (
            "torch.ones(2).musa()[torch.tensor([5]).musa()].cpu()",
            {},
            "Set MUSA_LAUNCH_BLOCKING=1",
        ),
    ],
)
def test_errors_are_in_the_vendors_words(statement, variables, phrase):
    error = run_python("-c", f"import torch; {statement}", **variables).stderr
    assert phrase in error
    assert "NPU" not in error


def test_no_operator_of_ascend_exists():
    names = torch._C._dispatch_get_all_op_names()
    assert [name for name in names if name.startswith(("npu::", "atb::"))] == []
    assert {name.partition("::")[0] for name in cardless._C.served_forms()} >= {"aten"}
