"""Checks of the vendor's operators, which have no CPU kernel to be compared with."""

import contextlib
import functools
import re
import threading

import pytest
import torch
from support import assert_ran, cast_floats, to_cpu, to_npu
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

import cardless
from cardless._checks import judge, rules
from cardless._checks.call_facts import CallFacts, TensorFacts

HALVES = [torch.float16, torch.bfloat16]
CARD_FLOATS = [*HALVES, torch.float32]
# The error that a result of each dtype may have, relative to the result's greatest magnitude.
ERRORS = {torch.float64: 1e-11, torch.float32: 2e-5, torch.float16: 3e-3, torch.bfloat16: 2e-2}


def _layouts(tree):
    return [(t.shape, t.dtype) for t in tree_leaves(tree) if isinstance(t, torch.Tensor)]


def _assert_near(actual, expected, error):
    if not isinstance(actual, torch.Tensor) or not actual.is_floating_point():
        torch.testing.assert_close(actual, expected, check_dtype=False)
        return
    finite = expected[expected.isfinite()]
    size = finite.abs().max().item() if finite.numel() else 0
    torch.testing.assert_close(
        actual.double(), expected.double(), rtol=0, atol=error * size, equal_nan=True
    )


def check_formula(function, formula, *arguments, op, path, dtypes=None, error=None, meta=True):
    """Compares `function` on the device with `formula` on the CPU, in float64.

    It asserts which code ran, the `dtypes` of the results, and that meta tensors give the same
    shapes. Each side gets its own copy of the arguments, so it may write to them. Returns the
    device's results.
    """
    on_device = to_npu(arguments)
    on_meta = tree_map_only(torch.Tensor, lambda t: t.to("meta"), arguments)
    cardless.reset_stats()
    actual = to_cpu(function(*on_device))
    assert_ran(op, path)
    if meta:
        assert _layouts(function(*on_meta)) == _layouts(actual)
    if dtypes is not None:
        assert [dtype for _, dtype in _layouts(actual)] == list(dtypes)

    if error is None:
        error = max(ERRORS.get(dtype, 0) for _, dtype in _layouts((arguments, actual)))
    exact = cast_floats(tree_map_only(torch.Tensor, torch.clone, arguments), torch.float64)
    expected = tree_leaves(formula(*exact))
    tree_map(lambda a, b: _assert_near(a, b, error), tree_leaves(actual), expected)
    return actual


def assert_refused(message, function, *arguments, error=RuntimeError, **options):
    """Asserts that the plugin refuses the call, with the tensors on the device."""
    arguments, options = to_npu((arguments, options))
    with pytest.raises(error, match=message):
        function(*arguments, **options)


def _describe(value):
    """Returns what the core would show a rule for one argument."""
    if isinstance(value, torch.Tensor):
        is_transposed = value.ndim > 1 and value.stride()[-2:] == (1, value.shape[-2])
        layout = value.is_contiguous(), is_transposed, cardless._C.internal_format(value)
        return TensorFacts(value.dtype, list(value.shape), not value.is_cpu, *layout)
    if isinstance(value, list | tuple):
        return [_describe(item) for item in value]
    return value


_chips = []


@contextlib.contextmanager
def on_chip(family):
    """Holds the block's calls against the rules of this chip family, whichever is simulated."""
    _chips.append(family)
    try:
        yield
    finally:
        _chips.pop()


def _refusals_of(op, args, kwargs):
    """Returns the errors that the operator's rule file would raise for this call."""
    schema = op._schema
    given = {each.name: value for each, value in zip(schema.arguments, args, strict=False)} | kwargs
    arguments = {a.name: _describe(given.get(a.name, a.default_value)) for a in schema.arguments}
    chip = _chips[-1] if _chips else cardless._C.settings().chip.family.name
    # The tests switch the JIT on to choose cardless's kernels, not the card's older operators.
    call = CallFacts(schema.name, schema.overload_name, arguments, None, False, chip)
    breaches = rules.installed_judge().breaches(call)
    return [
        f"{call.op}: {breach.detail}"
        for rule, breach in breaches
        if rule.name == judge.OPERATOR_LIMIT.name
    ]


_DEVICE, _META = torch._C.DispatchKey.PrivateUse1, torch._C.DispatchKey.Meta


class _Watcher:
    """Applies the rule files to each vendor operator that succeeds, while the rules are off.

    It is registered just above the device's kernels, so it also sees the calls of autograd.
    """

    KEY = torch._C.DispatchKey.BackendSelect

    def __init__(self):
        self.refusals = []
        self._thread = threading.local()
        self._libraries = {
            namespace: torch.library.Library(namespace, "IMPL")
            for namespace in rules.installed_judge().files.namespaces
        }
        for form in cardless._C.served_forms():
            namespace, _, name = form.partition("::")
            # An operator without tensor arguments has its plugin at this key.
            if namespace in self._libraries and not self._has_kernel(form):
                packet, _, overload = name.partition(".")
                op = getattr(getattr(getattr(torch.ops, namespace), packet), overload or "default")
                kernel = functools.partial(self._call, op)
                self._libraries[namespace].impl(name, kernel, self.KEY.name, with_keyset=True)

    def _has_kernel(self, form):
        return torch._C._dispatch_has_kernel_for_dispatch_key(form, self.KEY)

    def _call(self, op, keys, /, *args, **kwargs):
        # What a plugin calls is part of one kernel on the card, and so is exempt.
        is_nested = getattr(self._thread, "is_inside", False)
        is_judged = not is_nested and keys.has(_DEVICE) and not keys.has(_META)
        refusals = _refusals_of(op, args, kwargs) if is_judged else []
        self._thread.is_inside = True
        try:
            results = op.redispatch(keys.remove(self.KEY), *args, **kwargs)
        finally:
            self._thread.is_inside = is_nested
        self.refusals += refusals
        return results

    def close(self):
        for library in self._libraries.values():
            library._destroy()


_watchers = []


@contextlib.contextmanager
def card_refusals():
    """Yields a list, which receives the card's errors for the calls that plugins compute.

    Only the innermost of several such blocks receives an error.
    """
    is_outermost = not _watchers
    if is_outermost:
        _watchers.append(_Watcher())
    watcher = _watchers[0]
    outer, watcher.refusals = watcher.refusals, []
    try:
        yield watcher.refusals
    finally:
        watcher.refusals = outer
        if is_outermost:
            _watchers.pop().close()


@contextlib.contextmanager
def beyond_the_card(message=None):
    """Lets the block make calls that the plugins compute and the card's rules refuse.

    Unless `message` is None, one of the refusals has to match that regular expression.
    """
    with card_refusals() as refusals:
        yield
    if message is not None:
        assert any(re.search(message, refusal) for refusal in refusals), refusals


def assert_card_refuses(message, function, *arguments, **options):
    """Asserts that a rule refuses the call and that the plugin computes it. Returns the results."""
    arguments, options = to_npu((arguments, options))
    with beyond_the_card(message):
        return to_cpu(function(*arguments, **options))
