"""The comparators, which decide whether a result is close enough to the reference."""

from collections.abc import Iterable

import torch
from torch import Tensor


class Comparator:
    """A subclass defines `_comparator`, which gets both tensors on the CPU."""

    _atol = 1e-5
    _rtol = 1e-5
    _equal_nan = False

    def __call__(self, result: Tensor, golden: Tensor) -> bool:
        return bool(self._comparator(result.cpu(), golden.cpu())) and result.shape == golden.shape

    def get_tolerance(self) -> tuple[float, float, bool]:
        return self._atol, self._rtol, self._equal_nan

    def _comparator(self, result: Tensor, golden: Tensor) -> bool:
        raise NotImplementedError(f"{type(self).__name__} does not define _comparator")


class DefaultComparator(Comparator):
    def __init__(
        self, abs_diff: float = 1e-7, rel_diff: float = 1e-5, equal_nan: bool = False
    ) -> None:
        self._atol, self._rtol, self._equal_nan = abs_diff, rel_diff, equal_nan

    def _comparator(self, result: Tensor, golden: Tensor) -> bool:
        return torch.allclose(result, golden, self._rtol, self._atol, self._equal_nan)


class BooleanComparator(Comparator):
    def _comparator(self, result: Tensor, golden: Tensor) -> bool:
        return bool((result == golden).all())


class AbsDiffComparator(Comparator):
    def __init__(self, abs_diff: float = 1e-3) -> None:
        self._bound = abs_diff

    def _comparator(self, result: Tensor, golden: Tensor) -> bool:
        return bool((golden - result).abs().max() < self._bound)


class RelDiffComparator(Comparator):
    def __init__(self, rel_diff: float = 1e-5) -> None:
        self._bound = rel_diff

    def _comparator(self, result: Tensor, golden: Tensor) -> bool:
        return bool(((golden - result) / golden).abs().max() < self._bound)


class QuantizedComparator(Comparator):
    """Compares the values, their integers and the quantisation's parameters."""

    def __init__(
        self,
        abs_diff: float = 1e-6,
        rel_diff: float = 1e-5,
        equal_nan: bool = False,
        is_per_tensor: bool = True,
    ) -> None:
        self._close = DefaultComparator(abs_diff, rel_diff, equal_nan)
        self._is_per_tensor = is_per_tensor

    def _comparator(self, result: Tensor, golden: Tensor) -> bool:
        views = Tensor.dequantize, Tensor.int_repr
        if not all(self._close(view(result), view(golden)) for view in views):
            return False
        if self._is_per_tensor:
            atol, rtol, _ = self._close.get_tolerance()
            return (
                abs(result.q_scale() - golden.q_scale()) <= atol + rtol * golden.q_scale()
                and result.q_zero_point() == golden.q_zero_point()
            )
        return result.q_per_channel_axis() == golden.q_per_channel_axis() and all(
            torch.allclose(view(result), view(golden))
            for view in (Tensor.q_per_channel_scales, Tensor.q_per_channel_zero_points)
        )


def widened(tensor: Tensor) -> Tensor:
    return tensor.float() if tensor.dtype in (torch.float16, torch.bfloat16) else tensor


def assert_accepted(
    comparators: Iterable[Comparator], result: Tensor, golden: Tensor, what: str
) -> None:
    """Asserts that each comparator accepts `result`. fp16 and bf16 are compared as float32."""
    result, golden = widened(result), widened(golden)
    for comparator in comparators:
        assert result.shape == golden.shape, f"{what}: shapes {result.shape} and {golden.shape}"
        assert result.dtype == golden.dtype, f"{what}: dtypes {result.dtype} and {golden.dtype}"
        assert comparator(result, golden), f"Max abs error: {_worst(result, golden)} in {what}"


def _worst(result: Tensor, golden: Tensor) -> float:
    a, b = (
        (t.dequantize() if t.is_quantized else t).detach().cpu().to(torch.complex128)
        for t in (result, golden)
    )
    agree = (a == b) | (a.isnan() & b.isnan())
    return 0.0 if agree.all() else (a - b)[~agree].abs().max().item()
