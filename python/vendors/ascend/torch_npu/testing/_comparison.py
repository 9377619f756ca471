"""The vendor's two ways to compare values. Each yields a message for every mismatch."""

import math
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Sequence
from numbers import Number
from typing import Any

import numpy as np
import torch


def rtol_mismatches(x: Any, y: Any, prec: float, prec16: float, casts: bool) -> Iterator[str]:
    """Compares as `assertRtolEqual`: a fraction `prec` of the elements may be off by more."""
    if isinstance(x, Sequence) and isinstance(y, Sequence):
        for pair in zip(x, y, strict=False):
            yield from rtol_mismatches(*pair, prec, prec16, casts)
        return
    if isinstance(x, torch.Tensor) and isinstance(y, Sequence):
        y = x.new_tensor(y)
    if isinstance(y, torch.Tensor) and isinstance(x, Sequence):
        x = y.new_tensor(x)
    if isinstance(x, torch.Tensor) and isinstance(y, torch.Tensor):
        x, y = x.detach().cpu(), y.detach().cpu()
        x = x.to(y.dtype) if casts else x
        if x.shape == y.shape and x.dtype == y.dtype == torch.bfloat16:
            if not torch.allclose(x, y, rtol=prec16, atol=prec16):
                yield f"result error: off by up to {(x - y).abs().max()}"
            return
        if torch.bfloat16 in (x.dtype, y.dtype):
            yield f"shape or dtype error: {x.dtype}{list(x.shape)} and {y.dtype}{list(y.shape)}"
            return
    yield from _array_mismatches(np.asarray(x), np.asarray(y), prec, prec16)


def _array_mismatches(x: Any, y: Any, prec: float, prec16: float) -> Iterator[str]:
    if x.shape != y.shape:
        yield f"shape error: {x.shape} and {y.shape}"
    elif x.dtype != y.dtype:
        yield f"dtype error: {x.dtype} and {y.dtype}"
    elif x.dtype.kind not in "biuf" or x.dtype in (np.uint32, np.uint64):
        yield f"required dtype bool, an integer or a float, but got {x.dtype}"
    elif x.dtype == np.bool_:
        if (x != y).any():
            yield f"result error: {(x != y).sum()} of {x.size} elements differ"
    elif (np.isnan(x) != np.isnan(y)).any():
        yield "result error: the NaNs are in different places"
    else:
        allowed, floor = (prec16, 6e-8) if x.dtype == np.float16 else (prec, 1e-9)
        with np.errstate(all="ignore"):
            error = np.where(np.isnan(x), 0, np.abs(y - x))
            relative = error / (np.maximum(np.abs(x), np.abs(y)) + floor)
        # The comparisons are negated so that a NaN counts as a miss.
        misses = min(np.sum(~(error <= allowed)), np.sum(~(relative <= allowed)))
        if misses > x.size * allowed:
            yield f"result error: {misses} of {x.size} elements are off by more than {allowed}"


def mismatches(x: Any, y: Any, prec: float, allow_inf: bool, exact_dtype: bool) -> Iterator[str]:
    """Compares as `assertEqual`: no number, in any container, may be off by more than `prec`."""
    if isinstance(x, Number | np.bool_) or isinstance(y, Number | np.bool_):
        a, b = (v.item() if isinstance(v, torch.Tensor | np.bool_) else v for v in (x, y))
        if math.inf in (abs(a), abs(b)):
            if not allow_inf or a != b:
                yield f"Expected finite numeric values, or allow_inf and equal ones: {a}, {b}"
        elif not abs(a - b) <= prec:
            yield f"{a} != {b} within {prec}"
    elif isinstance(x, torch.Tensor) and isinstance(y, torch.Tensor):
        yield from _tensor_mismatches(x, y, prec, allow_inf, exact_dtype)
    elif isinstance(x, dict) and isinstance(y, dict):
        ordered = isinstance(x, OrderedDict) and isinstance(y, OrderedDict)
        if list(x) != list(y) if ordered else x.keys() != y.keys():
            yield f"the keys differ: {list(x)} and {list(y)}"
        else:
            yield from mismatches(
                list(x.values()), [y[key] for key in x], prec, allow_inf, exact_dtype
            )
    elif _is_container(x) and _is_container(y):
        if len(x) != len(y):
            yield f"the lengths differ: {len(x)} and {len(y)}"
        for pair in zip(x, y, strict=False):
            yield from mismatches(*pair, prec, allow_inf, exact_dtype)
    elif x != y:
        yield f"{x!r} != {y!r}"


def _is_container(value: Any) -> bool:
    is_scalar = getattr(value, "ndim", 1) == 0
    return (
        isinstance(value, Iterable) and not isinstance(value, str | bytes | set) and not is_scalar
    )


def _tensor_mismatches(
    x: torch.Tensor, y: torch.Tensor, prec: float, allow_inf: bool, exact_dtype: bool
) -> Iterator[str]:
    if x.shape != y.shape or x.layout != y.layout or (exact_dtype and x.dtype != y.dtype):
        yield f"{x.dtype}{list(x.shape)} != {y.dtype}{list(y.shape)}"
        return
    widens = x.is_cpu and x.dtype in (torch.float16, torch.bfloat16)
    x = x.detach().cpu().to_dense().to(torch.float32 if widens else x.dtype)
    y = y.detach().cpu().to_dense().to(x.dtype)
    if torch.equal(x, y) and (allow_inf or not x.isinf().any()):
        return
    if (x.isnan() != y.isnan()).any():
        yield "the NaNs are in different places"
        return
    difference = x.int() - y.int() if x.dtype == torch.bool else x - y
    ignored = x.isnan() | (x.isinf() & y.isinf() & allow_inf)
    # Indexing by the mask instead would take 8 bytes for each element and dimension.
    errors = torch.where(ignored, difference.new_zeros(()), difference)
    # As with the vendor, int8 differences keep their sign.
    errors = errors if errors.dtype == torch.int8 else errors.abs()
    if errors.numel() and not errors.max() <= prec:
        yield f"tensors differ by {errors.max().item()}, which is more than {prec}"
