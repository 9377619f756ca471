"""The worked examples of docs/plugins.md, built and loaded as their readers would."""

from pathlib import Path

import pytest
import torch
from support import FLOATS, assert_ran, build_op, loose, sample

import cardless

ROOT = Path(__file__).parents[2]
EXAMPLES = sorted((ROOT / "examples" / "plugins").glob("*.cc"))
ops = torch.ops.my_ops


@pytest.fixture(scope="module", autouse=True)
def _loaded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("my plugins")
    for source in EXAMPLES:
        cardless.load_plugin(build_op(source, folder / f"{source.stem}.so"))


def test_the_guide_shows_each_example_whole():
    guide = (ROOT / "docs" / "plugins.md").read_text()
    assert [source.name for source in EXAMPLES if source.read_text() in guide] == [
        "gate.cc",
        "rms.cc",
        "swish.cc",
    ]


@pytest.mark.parametrize("dtype", FLOATS)
def test_swish(mode, dtype):
    x = sample(5, 37, dtype=dtype).T
    actual = ops.swish(x.npu(), 1.5).cpu()
    assert_ran("my_ops::swish", mode)
    expected = x.double() * torch.sigmoid(1.5 * x.double())
    torch.testing.assert_close(actual, expected.to(dtype))


def test_swish_has_an_in_place_and_an_out_form(mode):
    x = sample(70)
    expected = torch.nn.functional.silu(x)
    out, same = torch.empty(0, device="npu"), x.npu()
    assert ops.swish(same, out=out) is out
    assert ops.swish_(same) is same
    assert_ran("my_ops::swish_", mode)
    torch.testing.assert_close((out.cpu(), same.cpu()), (expected, expected))
    assert same._version == 1


def test_an_op_without_a_backward_raises_in_the_backward_pass():
    y = ops.swish(torch.ones(3, device="npu", requires_grad=True))
    with pytest.raises(RuntimeError, match="derivative for my_ops::swish is not implemented"):
        y.sum().backward()


@pytest.mark.parametrize(("dim", "keepdim"), [([], False), ([1], True), ([0, -1], False)])
@pytest.mark.parametrize("dtype", FLOATS)
def test_rms(mode, dtype, dim, keepdim):
    x = sample(6, 50, 33, dtype=dtype)
    actual = ops.rms(x.npu(), dim, keepdim).cpu()
    assert_ran("my_ops::rms", mode)
    expected = x.double().square().mean(dim, keepdim).sqrt()
    torch.testing.assert_close(actual, expected.to(dtype), **loose(dtype))


def leaves():
    shapes = [(3, 5), (5,)]
    return [sample(*shape, dtype=torch.float64).npu().requires_grad_() for shape in shapes]


@pytest.mark.parametrize(
    "gate",
    [
        lambda x, gate: ops.gate(x, gate),
        lambda x, gate: ops.gate_(x.clone(), gate),
        lambda x, gate: ops.gate_(x.clone()[1:], gate)._base,
    ],
    ids=["functional", "in place", "in a view"],
)
def test_gate_has_the_gradient_of_its_formula(mode, gate):
    assert torch.autograd.gradcheck(gate, leaves())
    assert "my_ops::gate_backward" in cardless.stats()[mode]


def test_gate_fails_in_autograd_where_pytorchs_own_ops_do():
    x, gate = leaves()
    with pytest.raises(RuntimeError, match="leaf Variable"):
        ops.gate_(x, gate)
    with pytest.raises(RuntimeError, match=r"out=.* don't support automatic differentiation"):
        ops.gate(x, gate, out=torch.empty_like(x))

    saved = x.clone()
    y = ops.gate(saved, gate)
    assert y.grad_fn.name() == "gateBackward"
    saved.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()

    y = ops.gate(x, gate).sum()
    (first,) = torch.autograd.grad(y, gate, create_graph=True)
    with pytest.raises(RuntimeError, match="gate_backward is not implemented"):
        first.sum().backward()
    y.backward()
    with pytest.raises(RuntimeError, match="backward through the graph a second time"):
        y.backward()


def test_bad_arguments_are_named():
    with pytest.raises(RuntimeError, match="expected a tensor for `gate`, but got None"):
        ops.gate(torch.ones(2, device="npu"), None)
    with pytest.raises(NotImplementedError, match="its plugin does not take ComplexFloat"):
        ops.swish(torch.ones(2, dtype=torch.complex64).npu())
