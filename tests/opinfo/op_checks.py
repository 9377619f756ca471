"""The checks of one entry of PyTorch's OpInfo database. Each raises if the device fails it."""

import contextlib
import functools
import itertools

import torch
from torch.testing._internal import common_methods_invocations
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

# The database reseeds around a random op, which would hide that it is one.
common_methods_invocations.wrapper_set_seed = lambda op, *args, **kwargs: op(*args, **kwargs)

# The jiterator compiles CUDA source, and so has no answer on the CPU.
OPS = {op.full_name: op for op in common_methods_invocations.op_db if "jiterator" not in op.name}
DTYPES = [torch.float32, torch.bfloat16, torch.float16, torch.int64, torch.bool]
DTYPES += [torch.float64, torch.int32, torch.int16, torch.int8, torch.uint8]
# PyTorch's own for comparing devices, but tighter in float32.
TOLERANCES = {
    torch.float64: (1e-7, 1e-7),
    torch.float32: (1e-4, 1e-4),
    torch.float16: (2e-3, 1e-3),
    torch.bfloat16: (1.6e-2, 1e-3),
}
# These may give the index of any of several equal values.
UNORDERED_TIES = {"kthvalue", "median", "mode", "nanmedian", "sort", "topk"}
# Like the card, these keep the statistics of a 16-bit input in float32. The CPU rounds them.
WIDE_STATISTICS = {
    "native_layer_norm",
    "native_batch_norm",
    "_native_batch_norm_legit",
    "_batch_norm_with_update",
}
SAMPLES_FOR_FORMS = 4
SAMPLES_FOR_GRADIENTS = 8


def copied(tree, device):
    """With the same strides, and the same sharing of memory."""
    storages = {}

    def copy(leaf):
        if isinstance(leaf, (str, torch.device)) and str(leaf) == "cpu":
            return device
        if not isinstance(leaf, torch.Tensor):
            return leaf
        if leaf.layout != torch.strided or leaf.is_conj() or leaf.is_neg():
            return leaf.to(device, copy=True)
        storage = leaf.untyped_storage()
        if storage not in storages:
            whole = torch.empty(0, dtype=torch.uint8).set_(storage)
            storages[storage] = whole.to(device, copy=True).untyped_storage()
        moved = torch.empty(0, dtype=leaf.dtype, device=device)
        moved.set_(storages[storage], leaf.storage_offset(), leaf.shape, leaf.stride())
        return moved.requires_grad_(leaf.requires_grad)

    return tree_map(copy, tree, is_leaf=lambda node: isinstance(node, torch.Size))


def arguments_of(op, sample, device):
    args, kwargs = copied(((sample.input, *sample.args), sample.kwargs), device)
    if op.name == "tensor_split":  # Its indices stay on the host.
        args = (args[0], *sample.args)
    return args, kwargs


def run(op, function, sample, device):
    args, kwargs = arguments_of(op, sample, device)
    result = function(*args, **kwargs)
    return tree_map_only(torch.Tensor, lambda t: t.detach().cpu().to_dense(), result)


def in_float64(leaf):
    if isinstance(leaf, torch.Tensor) and leaf.is_floating_point():
        return leaf.double()
    return torch.float64 if isinstance(leaf, torch.dtype) and leaf.is_floating_point else leaf


def assert_matches(actual, expected):
    rtol, atol = TOLERANCES.get(getattr(expected, "dtype", None), (None, None))
    torch.testing.assert_close(actual, expected, rtol=rtol, atol=atol, equal_nan=True)


def is_as_accurate(actual, expected, exact):
    """The CPU rounds some sums at each step, and so can be the one that is off."""
    if not (actual.is_floating_point() and actual.dtype == expected.dtype):
        return False
    rtol, atol = TOLERANCES[actual.dtype]
    finite = exact.isfinite() & expected.isfinite()
    allowed = 2 * (expected - exact)[finite].abs().max() if finite.any() else 0
    close = torch.isclose(actual.double(), exact.double(), rtol, atol + float(allowed), True)
    return bool((close | torch.isclose(actual, expected, rtol, atol, True)).all())


def points_at(source, values, indices):
    """Along some dimension."""
    source = torch.atleast_1d(source)
    for dim in range(source.dim()):
        shape = [*source.shape[:dim], -1, *source.shape[dim + 1 :]]
        with contextlib.suppress(RuntimeError, AssertionError):
            assert_matches(source.gather(dim, indices.reshape(shape)), values.reshape(shape))
            return True
    return values.numel() == 0


def compare(op, function, sample):
    """Gives whether there was anything to compare: the CPU refuses some samples."""
    state = torch.get_rng_state()
    try:
        expected = tree_leaves(run(op, function, sample, "cpu"))
    except (RuntimeError, TypeError, ValueError, IndexError):
        return False
    # Old releases of the database do not mark the operators whose results are unwritten.
    is_unwritten = getattr(op, "has_nondeterministic_output", "empty" in op.name)
    is_random = is_unwritten or not torch.get_rng_state().equal(state)
    actual = tree_leaves(run(op, function, sample, "npu"))

    assert len(actual) == len(expected), "the number of results differs"
    if op.name == "argsort" and not sample.kwargs.get("stable"):
        options = {"dim": -1, "descending": False} | sample.kwargs
        options |= dict(zip(options, sample.args, strict=False))
        actual, expected = (
            [torch.atleast_1d(sample.input).gather(options["dim"], torch.atleast_1d(indices))]
            for (indices,) in (actual, expected)
        )
    if op.name in UNORDERED_TIES and len(actual) == 2 and not sample.kwargs.get("stable"):
        assert points_at(sample.input, *actual), "the indices do not point at the values"
        del actual[1], expected[1]
    if op.name in WIDE_STATISTICS and expected[1].element_size() == 2:
        assert actual[1].dtype == actual[2].dtype == torch.float32, "the statistics were rounded"
        actual[1:3] = [statistic.to(expected[1].dtype) for statistic in actual[1:3]]
    for index, (ours, theirs) in enumerate(zip(actual, expected, strict=True)):
        if is_random and isinstance(theirs, torch.Tensor):
            assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype), "the type differs"
            continue
        try:
            assert_matches(ours, theirs)
        except AssertionError as mismatch:
            try:
                exact = tree_leaves(run(op, op, sample.transform(in_float64), "cpu"))[index]
                if not is_as_accurate(ours, theirs, exact):
                    raise mismatch
            except (RuntimeError, AttributeError):
                raise mismatch from None
    return True


def into_empty_outputs(op, *args, **kwargs):
    outputs = op(*args, **kwargs)
    outputs = tree_map_only(torch.Tensor, lambda t: t.new_empty(0), outputs)
    op(*args, **kwargs, out=outputs)
    return outputs


def samples_of(op, dtype, count=None, **options):
    """All of them, or `count` that are evenly spread."""
    torch.manual_seed(0)
    samples = list(op.sample_inputs("cpu", dtype, **options))
    return samples[:: -(-len(samples) // count) if count and samples else 1]


def check_values(op, dtype):
    """On every sample; and on some of them with gaps, in place and with `out=`."""
    cases = [("", op, sample) for sample in samples_of(op, dtype)]
    for sample in samples_of(op, dtype, SAMPLES_FOR_FORMS):
        if not op.name.startswith(("as_strided", "resize", "sparse.")):  # These see the memory.
            cases.append(("with gaps, ", op, sample.noncontiguous()))
        if op.inplace_variant and not sample.broadcasts_input:
            cases.append(("in place, ", op.inplace_variant, sample))
        if op.supports_out:
            cases.append(("with out=, ", functools.partial(into_empty_outputs, op), sample))
    compared = 0
    for form, function, sample in cases:
        try:
            compared += compare(op, function, sample)
        except Exception as error:
            raise AssertionError(f"{error!r} {form}on {sample.summary()}") from error
    assert compared > 0, "the CPU took no sample"


def raised_by(op, sample, device):
    try:
        run(op, op, sample, device)
        torch.npu.synchronize()
    except Exception as error:
        return error
    return None


def check_errors(op):
    """The device raises the type that the CPU does. The words may differ."""
    problems = []
    for case in op.error_inputs("cpu"):
        if expected := raised_by(op, case.sample_input, "cpu"):
            actual = raised_by(op, case.sample_input, "npu")
            if not isinstance(actual, case.error_type) and type(actual) is not type(expected):
                problems.append(f"{actual!r:.150} in place of {expected!r:.150}")
    assert not problems, " | ".join(problems)


def passes_gradcheck(op, sample, device):
    arguments = arguments_of(op, sample, device)
    leaves = [leaf for leaf in tree_leaves(arguments) if getattr(leaf, "requires_grad", False)]

    def function(*inputs):
        torch.manual_seed(0)
        replacements = dict(zip(map(id, leaves), inputs, strict=True))
        args, kwargs = tree_map_only(torch.Tensor, lambda t: replacements.get(id(t), t), arguments)
        return sample.output_process_fn_grad(op.gradcheck_wrapper(op, *args, **kwargs))

    return torch.autograd.gradcheck(function, leaves, fast_mode=True, nondet_tol=1e-12)


def check_gradients(op):
    """gradcheck in float64, on some samples, wherever it passes on the CPU."""
    for sample in samples_of(op, torch.float64, SAMPLES_FOR_GRADIENTS, requires_grad=True):
        try:
            passes_gradcheck(op, sample, "npu")
        except Exception as error:
            try:
                passes_gradcheck(op, sample, "cpu")
            except Exception:
                continue
            raise AssertionError(f"{error!r:.300} on {sample.summary()}") from error


def checks_of(op):
    """By name: each dtype that the CPU takes, then "errors" and "gradcheck"."""
    dtypes = op.supported_dtypes("cpu")
    has_gradients = op.supports_autograd and torch.float64 in op.supported_backward_dtypes("cpu")
    values = (
        (str(dtype).removeprefix("torch."), functools.partial(check_values, op, dtype))
        for dtype in DTYPES
        if dtype in dtypes
    )
    errors = [("errors", functools.partial(check_errors, op))] if op.error_inputs_func else []
    gradients = [("gradcheck", functools.partial(check_gradients, op))] if has_gradients else []
    return dict(itertools.chain(values, errors, gradients))
