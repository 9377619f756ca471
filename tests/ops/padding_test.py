import pytest
import torch
import torch.nn.functional as F
from support import DTYPES, FLOATS, INTEGERS, check, loose, sample, with_gradients

KINDS = {"reflect": "reflection", "replicate": "replication"}
FORMATS = {3: torch.contiguous_format, 4: torch.channels_last, 5: torch.channels_last_3d}


def layouts(dims, dtype=torch.float32):
    """With few and many lanes, gaps, repeats, no batch and an empty one."""
    x = sample(2, 9, *(4, 5, 13)[-dims:], dtype=dtype)
    last = x.contiguous(memory_format=FORMATS[x.dim()])
    return [x, last, last[:, :3], x[1].mT, x[..., :1].expand_as(x), x[:0]]


def check_gradients(function, x, op):
    how = {"path": "precompiled", "exact": x.dtype, **loose(x.dtype)}
    check(with_gradients(function), x, op=f"aten::{op}", **how)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("dims", [1, 2, 3])
@pytest.mark.parametrize("amounts", [(1, 3, 2, 0, 3, 3), (-2, 3, 1, -1, -1, -1)])
def test_pad(kind, dims, amounts, mode):
    def pad(x):
        return F.pad(x, amounts[: 2 * dims], kind)

    for x in layouts(dims):
        check_gradients(pad, x, f"{KINDS[kind]}_pad{dims}d_backward")
        assert pad(x.npu()).is_contiguous() == pad(x).is_contiguous()


@pytest.mark.parametrize("dtype", FLOATS + INTEGERS)
def test_pad_on_threads_in_every_dtype(dtype):
    def pad(x):
        return F.pad(x, (70, 2, 3, 9), "replicate")

    x = sample(2, 3, 60, 50, dtype=dtype)
    check(pad, x, op="aten::replication_pad2d", path="precompiled", rtol=0, atol=0)
    if dtype.is_floating_point:
        check_gradients(pad, x, "replication_pad2d_backward")


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    "options",
    [
        {"kernel_size": 3, "padding": 1},
        {"kernel_size": (2, 3), "stride": (3, 2), "dilation": 2, "padding": (4, 0)},
    ],
)
def test_unfold_and_fold(options, dtype, mode):
    for x in [*layouts(2, dtype), sample(2, 5, 40, 41, dtype=dtype)]:
        check_gradients(lambda x: F.unfold(x, **options), x, "col2im")


def test_fold_of_bools_is_any():
    def overlap(x):
        return F.fold(F.unfold(x, 2), x.shape[-2:], 2)

    check(overlap, sample(2, 5, 6, dtype=torch.bool), op="aten::col2im", path="precompiled")


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("shape", "dim", "size", "step"),
    [
        ((3, 9, 4), 1, 4, 2),
        ((3, 9), -1, 2, 3),
        ((9, 2), 0, 9, 2**40),
        ((5,), 0, 0, 1),
        ((), 0, 1, 1),
    ],
)
def test_unfold_backward(shape, dim, size, step, dtype):
    grad = sample(*torch.empty(shape).unfold(dim, size, step).shape, dtype=dtype)
    how = {"exact": dtype, **loose(dtype)} if dtype.is_floating_point else {}
    check(
        lambda grad: torch.ops.aten.unfold_backward(grad, shape, dim, size, step),
        grad,
        op="aten::unfold_backward",
        path="precompiled",
        **how,
    )


ERRORS = {
    "less than the corresponding input": lambda x: F.pad(x, (4, 0, 0, 0), "reflect"),
    "too small for the padding": lambda x: F.pad(x, (-2, -2, -4, 0), "replicate"),
    "is too large": lambda x: F.pad(x, (2**62, 2**62, 0, 0), "replicate"),
    "sliding blocks is too small": lambda x: F.unfold(x, 5),
    "overflow": lambda x: F.unfold(x, 1, padding=2**31 - 1),
    "divisible by the product": lambda x: F.fold(x[0], 4, 3),
    "number of sliding blocks, 9": lambda x: F.fold(x[0], 4, 2),
    "grad_in of shape": lambda x: torch.ops.aten.unfold_backward(x, [1, 2, 9], 2, 4, 1),
}


@pytest.mark.parametrize("message", ERRORS)
def test_errors(message):
    with pytest.raises(RuntimeError, match=message):
        ERRORS[message](torch.ones(1, 2, 4, 4).npu())
