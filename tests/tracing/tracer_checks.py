"""Checks of one operator under PyTorch's tracers, each on a call that `recorder` has saved."""

import contextlib
import functools
from unittest import mock

import sympy
import torch
from recorder import restored
from support import to_cpu
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

import cardless
from cardless._tracing import operators

# Like `empty`, these give only the shapes of their results.
UNWRITTEN = {
    "npu::_npu_fused_infer_attention_score_infer_output",
    "npu::_npu_fused_infer_attention_score_v2_infer_output",
}
_assert_close = functools.partial(torch.testing.assert_close, equal_nan=True)


def _allclose(a, b, allclose=torch.allclose, **options):
    """opcheck looks for writes with `torch.allclose`, which has no kernel for float8."""
    if a.is_floating_point() and a.element_size() == 1:
        return torch.equal(a.view(torch.uint8), b.view(torch.uint8))
    return allclose(a, b, **options)


def overload(name):
    namespace, _, rest = name.partition("::")
    short, _, variant = rest.partition(".")
    return getattr(getattr(getattr(torch.ops, namespace), short), variant or "default")


def needs_values(op, sample):
    """Whether the sizes of the results depend on values, so that no plan can tell them."""
    return cardless._C.rehearse(op.name(), *restored(sample)) is None


def _describe(value, number=lambda n: n):
    """All that a graph relies on. A stride counts only where it is ever taken."""
    if not isinstance(value, torch.Tensor):
        return value
    sizes = [number(size) for size in value.shape]
    strides = [
        number(stride) for size, stride in zip(sizes, value.stride(), strict=True) if size > 1
    ]
    return value.dtype, value.device.type, sizes, [] if 0 in sizes else strides


def _describe_all(results, number=lambda n: n):
    return [_describe(x, number) for x in tree_leaves(results) if isinstance(x, torch.Tensor)]


def _faked(op, sample, shape_env):
    mode = FakeTensorMode(shape_env=shape_env, static_shapes=shape_env is None)
    args, kwargs = tree_map_only(torch.Tensor, mode.from_tensor, restored(sample))
    with mode:
        return (args, kwargs), op(*args, **kwargs)


def check_declarations(op, sample):
    """The plan writes and draws only what the schema or the plugin declares."""
    if rehearsal := cardless._C.rehearse(op.name(), *restored(sample)):
        operators.check_declarations(op, cardless._C.find_form(op.name()), rehearsal)


def check_layouts(op, sample):
    """Fake results have the dtypes, sizes and strides of the real ones."""
    if needs_values(op, sample):
        return
    args, kwargs = restored(sample)
    real = _describe_all(op(*args, **kwargs))
    assert (fake := _describe_all(_faked(op, sample, None)[1])) == real, (fake, real)


def check_other_sizes(op, sample):
    """A symbolic trace is right at other sizes too, wherever its guards let it be used."""
    if needs_values(op, sample):
        return
    shape_env = ShapeEnv()
    arguments, results = _faked(op, sample, shape_env)
    hints = dict(getattr(shape_env, "backed_var_to_val", None) or shape_env.var_to_val)
    for symbol, hint in hints.items():
        for other in (hint, 2, hint + 1, 2 * hint, 37 * hint):
            values = hints | {symbol: sympy.Integer(other)}
            if not all(guard.expr.xreplace(values) for guard in shape_env.guards):
                continue

            def number(n, values=values):
                return int(n.node.expr.xreplace(values)) if isinstance(n, torch.SymInt) else n

            def resized(x, number=number):
                layout = tree_map(number, (list(x.shape), x.stride()))
                return torch.empty_strided(*layout, dtype=x.dtype, device="meta")

            planned = None
            with contextlib.suppress(
                RuntimeError, IndexError, ValueError
            ):  # Sizes that it refuses.
                planned = cardless._C.rehearse(
                    op.name(), *tree_map_only(torch.Tensor, resized, arguments)
                )
            if planned is not None:
                traced, real = (
                    [x[2:] for x in _describe_all(r, number)] for r in (results, planned.results)
                )
                assert traced == real, (values, traced, real)


def _with_leaves(op, sample):
    """The sample, in which the floats need gradients if the operator has one for them all."""

    def leaves():
        return tree_map_only(
            torch.Tensor, lambda x: x.requires_grad_(x.is_floating_point()), restored(sample)
        )

    # PyTorch has no shapes for the gradient of that one.
    if op._schema.is_mutable or op.name() == "aten::_standard_gamma":
        return restored(sample)
    args, kwargs = leaves()
    try:
        first, *others = (
            x for x in tree_leaves(op(*args, **kwargs)) if isinstance(x, torch.Tensor)
        )
        # opcheck adds the other results to the first, so that one has to be a float too.
        first.sum().backward(retain_graph=True)
        sum((x.sum() for x in others if x.requires_grad), first.sum()).backward()
    except (RuntimeError, ValueError):
        return restored(sample)
    return leaves()


def check_opcheck(op, sample):
    # PyTorch's check of the autograd registration knows only its own devices.
    utils = ["test_schema", "test_faketensor", "test_aot_dispatch_dynamic"]
    if needs_values(op, sample):
        utils = ["test_schema"]
    elif op.name() in UNWRITTEN:
        utils.remove("test_aot_dispatch_dynamic")
    form = cardless._C.find_form(op.name())
    if form.hidden_writes or (op.namespace != "aten" and any(form.destinations)):
        # The schema hides a write, or returns an argument. Tracing goes by that of the twin.
        op = overload("cardless_traced::" + op.name().replace("::", "_").replace(".", "_"))
    # Many samples have NaNs, which opcheck would take for a difference.
    with (
        mock.patch("torch.testing.assert_close", _assert_close),
        mock.patch("torch.allclose", _allclose),
    ):
        torch.library.opcheck(op, *_with_leaves(op, sample), test_utils=utils)


def check_compiled(op, sample):
    """A compiled call agrees with an eager one, in its results and in its arguments."""

    def call(args, kwargs):
        return op(*args, **kwargs)

    def outcome(function):
        arguments = restored(sample)
        torch.manual_seed(0)
        leaves = tree_leaves(to_cpu((function(*arguments), arguments)))
        if op.name() in UNWRITTEN:
            return _describe_all(leaves)
        return [x for x in leaves if isinstance(x, torch.Tensor | int | float | None)]

    # Dynamo breaks the graph at an `out=` that is strided or has to be resized.
    is_whole = not needs_values(op, sample) and not any(x.is_out for x in op._schema.arguments)
    torch.compiler.reset()
    compiled = torch.compile(call, fullgraph=is_whole, dynamic=True, backend="npu")
    if op.name() in UNWRITTEN:
        assert outcome(compiled) == outcome(call)
    else:
        # Tracing replaces a few of PyTorch's operators by their parts, which round otherwise.
        tolerances = {} if op.namespace == "aten" else {"rtol": 0, "atol": 0}
        _assert_close(outcome(compiled), outcome(call), **tolerances)
