"""cardless.debug points to a faulty plugin, and to nothing in a sound program."""

import copy
import pickle
import re

import pytest
import torch
import torch.nn.functional as F
from support import build_op, plugin_source, run_script, to_npu
from torch import nn
from torch._subclasses import FakeTensorMode
from torch.testing._internal.two_tensor import TwoTensor
from torch.utils._mode_utils import no_dispatch
from torch.utils.checkpoint import checkpoint

import cardless
from cardless.debug import (
    CompareWithCPU,
    ModuleInfo,
    NanInfTracker,
    compare_for_single_op,
    nan_inf_track_for_single_op,
    open_module_tracker,
)

aten = torch.ops.aten
TOOLS = [CompareWithCPU, NanInfTracker]


@pytest.fixture(scope="module")
def _faulty(tmp_path_factory):
    """Of ops that no other test uses, since a plugin stays loaded. Above 1, asinh is NaN."""
    folder = tmp_path_factory.mktemp("faulty")
    formulas = {"aten::asinh": "Sqrt(1 - x)", "aten::cosh": "x"}
    for index, source in enumerate(plugin_source(*item) for item in formulas.items()):
        cardless.load_plugin(build_op(folder / f"{index}.cc", folder / f"{index}.so", source))


faulty = pytest.mark.usefixtures("_faulty")


class Sinh(nn.Module):
    """Its derivative is the faulty cosh."""

    def forward(self, x):
        return x.sinh()


class Asinh(nn.Module):
    def forward(self, x):
        return x.asinh()


class Net(nn.Module):
    def __init__(self, activation):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(4, 30), nn.ReLU(inplace=True), activation)
        self.head = nn.Linear(30, 2)

    def forward(self, x):
        return self.head(self.body(x))


def train(activation):
    net = Net(activation).npu()
    open_module_tracker(net)
    open_module_tracker(net)
    net(torch.linspace(-2, 3, 12, device="npu").view(3, 4)).sum().backward()


def failures(text):
    return re.findall(r"\[ERROR\] (\S+) fails to pass CompareWithCPU test", text)


def passes(text):
    return re.findall(r"(\S+) succeeds to pass CompareWithCPU test", text)


@faulty
@pytest.mark.parametrize(
    ("activation", "culprit"),
    [
        (Asinh(), "Net/Sequential/Asinh/torch.ops.aten.asinh(forward)"),
        (Sinh(), "Net/Sequential/Sinh/torch.ops.aten.cosh(backward)"),
    ],
)
def test_it_points_to_the_faulty_plugin(capsys, mode, activation, culprit):
    with CompareWithCPU():
        train(activation)
    text = capsys.readouterr().out
    assert failures(text) == [culprit]
    assert "Too many indices (total 90)" in text
    assert len(re.findall(r"Element at index \(0, \d+\) is not close:.*\(npu:0\) vs ", text)) == 20
    assert {
        "Net/Linear/torch.ops.aten.addmm(forward)",
        "Net/Sequential/ReLU/torch.ops.aten.threshold_backward(backward)",
        "Net/Sequential/Linear/torch.ops.aten.mm(backward)",
        "torch.ops.aten.sum(forward)",
    } <= set(passes(text))


@faulty
def test_the_first_warning_is_at_the_faulty_plugin(capsys):
    with NanInfTracker():
        train(Asinh())
    first = next(part for part in capsys.readouterr().out.split("=" * 28) if "[WARNING]" in part)
    inputs, outputs = first.split("...... output ........")
    assert inputs.split()[0] == "Net/Sequential/Asinh/torch.ops.aten.asinh(forward)"
    assert "[WARNING]" not in inputs
    assert re.match(
        r"\n\[WARNING\] Tensor <shape=torch.Size\(\[3, 30\]\), dtype=torch.float32, "
        r"stride=\(30, 1\), is_contiguous=True, device=npu:0, size=90, nan_num=\d+, inf_num=0>",
        outputs,
    )


@faulty
@pytest.mark.parametrize(
    ("call", "name", "where"),
    [
        (lambda x: x.cosh_(), "cosh_", "Tensor values"),
        (lambda x: torch.cosh(x, out=x.new_empty(0)), "cosh.out", "Tensor values"),
        (lambda x: torch._foreach_cosh([x, x]), "_foreach_cosh", "Output 1 is"),
        (lambda x: torch._foreach_cosh_([x[:1], x[1:]]), "_foreach_cosh_", "Argument 0[1] is"),
    ],
)
def test_each_form_is_checked(capsys, call, name, where):
    with CompareWithCPU(verbose=False):
        call(torch.full((3,), 2.0, device="npu"))
    text = capsys.readouterr().out
    assert failures(text) == [f"torch.ops.aten.{name}(forward)"]
    assert where in text
    assert "input ..." not in text


@torch.library.custom_op("debug_test::spoil", mutates_args=())
def spoil(x: torch.Tensor, how: str) -> torch.Tensor:
    if x.is_cpu and (how == "absent" or (how == "half" and x.dtype != torch.float32)):
        raise RuntimeError("not on the CPU")
    if how == "shape" and not x.is_cpu:
        return x[None].clone()
    result = x.clone()
    if how == "input" and not x.is_cpu:
        x.zero_()
    return result


@pytest.mark.parametrize(
    ("how", "words"),
    [
        ("shape", "[ERROR].*shapes are not equal"),
        ("input", "[ERROR].*Argument 0 is not close"),
        ("half", "not on the CPU\nConvert to float32 ...\n.* succeeds"),
        ("absent", "not on the CPU\n[WARNING] .*spoil.* has not been tested!"),
    ],
)
def test_other_verdicts(capsys, how, words):
    with CompareWithCPU(dump_error_data=how == "absent"):
        spoil(torch.ones(2, device="npu", dtype=torch.float16), how)
    assert re.search(words.replace("[", r"\["), capsys.readouterr().out, re.DOTALL)


@faulty
def test_tolerances_and_lists(capsys):
    x = torch.ones(2, device="npu")  # The CPU gives 1.54.
    for options, verdict in [
        ({"atol": 0.6}, "succeeds"),
        ({"rtol": 0.4}, "succeeds"),
        ({"atol": 0.5}, "fails"),
        ({"target_list": ["torch.ops.aten.cosh"]}, "fails"),
        ({"target_list": ["torch.ops.aten.add.Tensor"]}, "is not in target_list, pass"),
        ({"white_list": ["torch.ops.aten.cosh"]}, "is in white_list, pass"),
    ]:
        with CompareWithCPU(**options):
            x.cosh()
        assert f"torch.ops.aten.cosh(forward) {verdict}" in capsys.readouterr().out


def sound_program():
    """Random, empty and factory ops, views, aliases, attention, and a step of training."""
    torch.manual_seed(1)
    net = nn.Sequential(
        nn.Conv2d(2, 4, 3), nn.BatchNorm2d(4), nn.ReLU(True), nn.MaxPool2d(2), nn.Dropout()
    ).npu()
    open_module_tracker(net)
    optimizer = torch.optim.AdamW(net.parameters(), fused=True)
    y = checkpoint(net, torch.randn(2, 2, 10, 10, device="npu"), use_reentrant=False)
    y = F.scaled_dot_product_attention(y, y, y, is_causal=True) + torch.arange(4, device="npu")
    F.cross_entropy(y.flatten(1), torch.tensor([1, 2], device="npu")).backward()
    optimizer.step()
    nn.EmbeddingBag(3, 2, mode="sum").npu()(torch.ones(2, 2, device="npu").long())

    with no_dispatch():  # What `empty` may hold.
        stale = torch.full((3, 64), torch.nan, device="npu")
    stale.resize_(3, 64).t_().t_().record_stream(torch.npu.current_stream())
    torch.zeros_like(stale)
    stale[0].copy_(y.detach().flatten()[:64])
    stale[1].uniform_()
    torch.add(stale[0], stale[1], out=stale[2])
    stale.add_(stale[:]).mul_(stale)
    torch.empty(2, 3, device="npu")[0].fill_(1)
    stale.as_strided_scatter(stale[0, :2], (2,), (1,))
    return [stale, *net.state_dict().values(), stale.max().item()]


@pytest.mark.parametrize("tool", TOOLS)
def test_a_sound_program_is_unchanged_and_has_no_report(capsys, tool):
    expected = sound_program()
    with tool():
        actual = sound_program()
    text = capsys.readouterr().out
    assert re.findall(r".*\[(?:ERROR|WARNING)\].*", text) == []
    assert "torch.ops.aten.convolution_backward(backward)" in text
    torch.testing.assert_close(actual, expected)


def test_attention_and_factories_are_compared(capsys):
    with CompareWithCPU():
        sound_program()
    assert {
        "torch.ops.aten.arange(forward)",
        "torch.ops.aten._scaled_dot_product_fused_attention_overrideable(forward)",
        "torch.ops.aten._scaled_dot_product_fused_attention_overrideable_backward(backward)",
    } <= set(passes(capsys.readouterr().out))


def test_attention_with_dropout_is_not_blamed(capsys):
    q = torch.randn(1, 2, 8, 8).npu().requires_grad_()
    with CompareWithCPU():
        torch.nn.functional.scaled_dot_product_attention(q, q, q, dropout_p=0.5).sum().backward()
    assert "[ERROR]" not in capsys.readouterr().out


def test_tools_do_not_see_each_others_work(capsys):
    x = torch.ones(2, device="npu")
    with NanInfTracker(), CompareWithCPU():
        x.neg()
    assert re.findall(r"aten\.(\w+)", capsys.readouterr().out) == ["neg"] * 3


def test_subclasses_are_unwrapped_and_fakes_left_alone(capsys):
    pair = TwoTensor(torch.ones(2, device="npu"), torch.zeros(2, device="npu"))
    with CompareWithCPU():
        pair.neg()
        with FakeTensorMode():
            torch.ones(2, device="npu").exp()
    assert passes(capsys.readouterr().out) == ["torch.ops.aten.neg(forward)"] * 2


def test_the_tools_add_no_finding_and_hide_none():
    source = """
        import contextlib, io, torch, cardless, cardless.debug as debug
        for tool in debug.CompareWithCPU, debug.NanInfTracker:
            with contextlib.redirect_stdout(io.StringIO()) as text, tool():
                partly = torch.empty(4, device="npu")
                partly[:2] = 1
                copy = (partly * 2)[:2].to("cpu", non_blocking=True)
                torch.npu.synchronize()
                assert copy.tolist() == [2, 2]
        print(cardless.findings())
        with contextlib.redirect_stdout(text), debug.CompareWithCPU():
            written = torch.ones(4, device="npu")
            with torch.npu.stream(torch.npu.Stream()):
                written + 1
        print(len(cardless.findings()), cardless.findings()[0].rule)
    """
    assert run_script(source, CARDLESS_SANITIZE="1") == "[]\n1 stream-race"


@faulty
@pytest.mark.parametrize(
    ("tool", "message", "replay"),
    [
        (CompareWithCPU, "CompareWithCPU Failed!", lambda *a: compare_for_single_op(*a, 0.1, 0)),
        (NanInfTracker, "Nan or Inf Detected!", nan_inf_track_for_single_op),
    ],
)
def test_dump_and_replay(tmp_path, monkeypatch, tool, message, replay):
    monkeypatch.setenv("RANK", "3")
    before = torch.arange(12.0).view(3, 4)[:, 1::2]
    x = to_npu(before)
    with pytest.raises(Exception, match=message), tool(dump_error_data=True, output_dir=tmp_path):
        x.asinh_()
    inputs, outputs = (
        tmp_path / f"torch.ops.aten.asinh__{kind}_rank3.pkl" for kind in ("inputs", "outputs")
    )
    torch.testing.assert_close(pickle.loads(inputs.read_bytes())["args"], (before,))
    torch.testing.assert_close(pickle.loads(outputs.read_bytes()), x.cpu(), equal_nan=True)

    verdict, (argument,), kwargs, out = replay(inputs, aten.asinh_)
    assert (verdict, kwargs) == (tool is NanInfTracker, {})
    assert (argument.stride(), argument.storage_offset()) == ((4, 2), 1)
    torch.testing.assert_close(out, x, equal_nan=True)
    assert replay(inputs, torch.neg)[0] is (tool is CompareWithCPU)
    with pytest.raises(ValueError, match="holds no arguments"):
        replay(outputs, aten.asinh_)


def test_a_replay_keeps_host_scalars_and_repeats(tmp_path):
    x = torch.ones(3, 1, device="npu").expand(3, 2)
    with (
        pytest.raises(Exception, match="Inf"),
        NanInfTracker(True, dump_error_data=True, output_dir=tmp_path),
    ):
        x / torch.tensor(0.0)
    file = tmp_path / "torch.ops.aten.div.Tensor_inputs.pkl"
    found, (a, b), _, _ = nan_inf_track_for_single_op(file, aten.div.Tensor)
    assert (found, a.stride(), a.device, b.is_cpu) == (True, (1, 0), x.device, True)


def test_a_dump_from_the_card_replays(tmp_path):
    file = tmp_path / "inputs.pkl"
    file.write_bytes(pickle.dumps({"args": (torch.ones(2),) * 2, "kwargs": {"alpha": 2}}))
    correct, _, kwargs, out = compare_for_single_op(file, aten.add, 0, 0)
    assert (correct, kwargs, out.tolist(), out.is_npu) == (True, {"alpha": 2}, [3, 3], True)


@faulty
def test_a_dump_stops_the_backward_pass(tmp_path):
    tool = CompareWithCPU(dump_error_data=True, output_dir=tmp_path)
    with pytest.raises(Exception, match="Failed!"), tool:
        train(Sinh())
    assert (tmp_path / "torch.ops.aten.cosh_inputs.pkl").exists()


@pytest.mark.parametrize(
    ("tool", "file"), [(CompareWithCPU, "compare_result"), (NanInfTracker, "nan_inf_report")]
)
def test_steps_ranks_and_the_log(tmp_path, monkeypatch, capsys, tool, file):
    monkeypatch.setenv("RANK", "1")
    folder, x = tmp_path / "new", torch.ones(2, device="npu")
    with tool(enabled=False) as off, tool(enable_ranks=[0]) as elsewhere:
        x.neg(), off.step(), elsewhere.step()
    options = {"should_log_to_file": True, "output_dir": folder, "enable_ranks": [1]}
    with tool(start_step=1, end_step=3, **options) as mode:
        for op in torch.neg, torch.exp, torch.sin, torch.cos:
            op(x)
            mode.step()
    assert capsys.readouterr().out == ""
    text = (folder / f"{file}_rank1.txt").read_text()
    assert re.match(r"\d{4}-\d\d-\d\d, \d\d:\d\d:\d\d\n", text)
    seen = dict.fromkeys(re.findall(r"step = \d|aten\.\w+", text))
    assert list(seen) == ["step = 1", "aten.exp", "step = 2", "aten.sin"]


def test_the_tracker_survives_an_error_and_a_copy(capsys):
    net = Net(nn.Identity())
    open_module_tracker(net)
    net = copy.deepcopy(net).npu()
    with pytest.raises(RuntimeError):
        net(torch.ones(1, 5, device="npu"))
    with CompareWithCPU(target_list=["torch.ops.aten.relu_"]):
        net(torch.ones(1, 4, device="npu"))
    assert passes(capsys.readouterr().out) == ["Net/Sequential/ReLU/torch.ops.aten.relu_(forward)"]


def test_module_info():
    father = ModuleInfo("Linear", ModuleInfo("", None), is_forward=False)
    assert ModuleInfo("mm", father, is_leaf=True).full_name() == "Linear/mm(backward)"


def test_bad_options_are_named():
    for names in "torch.ops.aten.mm", [aten.mm]:
        with pytest.raises(TypeError, match="target_list takes names"):
            NanInfTracker(target_list=names)
    with pytest.raises(ValueError, match="rtol"):
        CompareWithCPU(rtol=-1)


def test_importing_cardless_is_enough():
    run_script("import cardless; cardless.debug.InjectFault('aten::mm')")
