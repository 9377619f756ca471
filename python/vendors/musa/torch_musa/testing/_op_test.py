"""Runs an operator on two devices, or in two precisions, and compares the results."""

import copy
import inspect
import random
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor, bfloat16, float16, float32
from torch.nn import Module

from torch_musa.testing._arguments import Arguments, call_unmoved, converted
from torch_musa.testing._comparators import Comparator, DefaultComparator, assert_accepted, widened

_FLOATS = (float32, float16, bfloat16)
_DEFAULT = DefaultComparator(equal_nan=True)


class OpTest:
    """Tests `func`, a function, a module or a module's class, against `refer_func` or itself.

    `input_args` are the keywords of the call, or of the class's constructor. A check's `inputs`,
    a list, a dict or one tensor, replace them in the call. With `train` the gradients are compared
    too, and with `test_out` whether `input_args["out"]` kept its memory. Tensors and modules are
    cast to `test_dtype`, unless a check's `dtype_nocast_map` is true at their name or position.
    """

    def __init__(
        self,
        func: Callable[..., Any] | None = None,
        refer_func: Callable[..., Any] | None = None,
        input_args: Arguments | None = None,
        comparators: Comparator = _DEFAULT,
        ignored_result_indices: list[int] | None = None,
        seed: int = 42,
        test_dtype: torch.dtype | None = None,
    ) -> None:
        assert func is not None, "no function defined."
        assert not input_args or isinstance(input_args, dict), "input_args has to be a dict"
        self._func = func
        self._refer_func = func if refer_func is None else refer_func
        self._input_args = input_args or {}
        self._original_args = _snapshot(self._input_args)
        self._comparators = [comparators]
        self._ignored_result_indices = ignored_result_indices or []
        self._seed = seed
        self._test_dtype = test_dtype

    def check_result(
        self, inputs: Any = None, train: bool = False, test_out: bool = False, **kwargs: Any
    ) -> None:
        golden = self._call_func(inputs, "cpu", train, test_out, refer=True, **kwargs)
        self.compare_res(self._call_func(inputs, "musa", train, test_out, **kwargs), golden)

    def check_musafp16_vs_musafp16(
        self, inputs: Any = None, train: bool = False, test_out: bool = False, **kwargs: Any
    ) -> None:
        self._check_precisions(None, "musa", float16, inputs, train, test_out, kwargs)

    def check_musafp16_vs_musafp32(
        self, inputs: Any = None, train: bool = False, test_out: bool = False, **kwargs: Any
    ) -> None:
        self._check_precisions(float16, "musa", float32, inputs, train, test_out, kwargs)

    def check_musabf16_vs_musafp16(
        self, inputs: Any = None, train: bool = False, test_out: bool = False, **kwargs: Any
    ) -> None:
        self._check_precisions(bfloat16, "musa", float16, inputs, train, test_out, kwargs)

    def check_musafp16_vs_cpufp32(
        self, inputs: Any = None, train: bool = False, test_out: bool = False, **kwargs: Any
    ) -> None:
        self._check_precisions(float16, "cpu", float32, inputs, train, test_out, kwargs)

    def check_out_ops(self, bf16: bool = False, fp16: bool = False) -> None:
        """Asserts that the function writes its usual result to an `out` of the right size."""
        if not hasattr(self._func, "__name__") or self._is_inplace():
            return
        expected = self._func(**self._arguments(lambda t: _to_16_bits(t.to("musa"), bf16, fp16)))
        if not isinstance(expected, Tensor):
            return
        out = torch.empty_like(expected)
        arguments = self._arguments(lambda t: _to_16_bits(t.to("musa"), bf16, fp16)) | {"out": out}
        returned = call_unmoved(lambda: self._func(**arguments), [out])
        assert returned.data_ptr() == out.data_ptr(), "The result is not `out`"
        for result in returned, expected:
            if returned.dim():
                self.compare_res(result.cpu(), out.cpu())
            else:
                assert_accepted(self._comparators, result.cpu(), out.cpu(), "the result")

    def check_grad_fn(self, bf16: bool = False, fp16: bool = False) -> None:
        """Asserts that the result has the same kind of autograd node as on the CPU."""
        if self._is_inplace() or "out" in self._original_args:
            return

        def leaf(tensor: Tensor, device: str) -> Tensor:
            moved = tensor.to(device)
            return moved.requires_grad_() if moved.dtype in _FLOATS else moved

        on_device = self._arguments(lambda t: _to_16_bits(leaf(t, "musa"), bf16, fp16))
        on_cpu = self._arguments(lambda t: widened(leaf(t, "cpu")))
        result = self.wrap_everything(self._func, "musa")(**on_device)
        golden = self.wrap_everything(self._func, "cpu", float32)(**on_cpu)
        if hasattr(result, "grad_fn"):
            assert type(result.grad_fn) is type(golden.grad_fn), (
                f"grad_fn is {result.grad_fn} on musa, but {golden.grad_fn} on the CPU"
            )

    def compare_res(self, res1: Iterable[Any], res2: Iterable[Any]) -> None:
        """Compares pair by pair.

        As with the vendor, it stops at a bool or the shorter one's end.
        """
        for index, (result, golden) in enumerate(zip(res1, res2, strict=False)):
            if isinstance(result, bool):
                assert result == golden, f"result {index} is {result}, not {golden}"
                return
            if index not in self._ignored_result_indices:
                assert_accepted(self._comparators, result, golden, f"result {index}")

    def set_random_seed(self) -> None:
        for seed in random.seed, np.random.seed, torch.manual_seed:
            seed(self._seed)

    def wrap_everything(
        self,
        x: Any,
        device: str,
        compute_dtype: torch.dtype | None = None,
        dtype_nocast: bool = False,
        rounding: torch.dtype | None = None,
    ) -> Any:
        """Casts and moves a module, or a copy of a tensor. `rounding` overrides `test_dtype`."""
        if not isinstance(x, Tensor | Module):
            return x
        is_float = isinstance(x, Module) or x.dtype in _FLOATS
        x = x.clone() if isinstance(x, Tensor) else x
        if rounding:
            x = x.to(rounding) if is_float else x
        elif self._test_dtype and not dtype_nocast:
            x = x.to(self._test_dtype)
        return (x.to(compute_dtype) if compute_dtype and is_float else x).to(device)

    def _is_inplace(self) -> bool:
        return getattr(self._func, "__name__", "").endswith("_")

    def _arguments(self, convert: Callable[[Tensor], Tensor]) -> Arguments:
        return converted(self._original_args, convert)

    def _check_precisions(
        self,
        low: torch.dtype | None,
        reference_device: str,
        reference_dtype: torch.dtype,
        inputs: Any,
        train: bool,
        test_out: bool,
        options: Arguments,
    ) -> None:
        """Compares runs in two precisions. Both get inputs that were rounded to `low`."""
        options = {"train": train, "test_out": test_out, "rounding": low, **options}
        reference = self._call_func(
            inputs, reference_device, compute_dtype=reference_dtype, refer=True, **options
        )
        result = self._call_func(inputs, "musa", compute_dtype=low or float16, **options)
        # This is the vendor's order, so the relative tolerance scales with the tested result.
        self.compare_res(reference, result)

    def _call_func(
        self,
        inputs: Any,
        device: str,
        train: bool = False,
        test_out: bool = False,
        compute_dtype: torch.dtype | None = None,
        refer: bool = False,
        dtype_nocast_map: dict[Any, bool] | None = None,
        onednn_flag: bool = False,
        rounding: torch.dtype | None = None,
    ) -> list[Any]:
        """Returns the results and gradients on the CPU. With `onednn_flag`, the tensors in a
        dictionary of inputs may change their addresses.
        """
        assert not test_out or "out" in self._input_args, "test_out needs input_args['out']"

        def wrap(value: Any, key: Any = None) -> Any:
            nocast = (dtype_nocast_map or {}).get(key, False)
            return self.wrap_everything(value, device, compute_dtype, nocast, rounding)

        def keyword(key: str, value: Any) -> Any:
            if not isinstance(value, Tensor):
                return value
            return value.to(device) if value.is_complex() else wrap(value, key)

        def operand(key: Any, value: Any) -> Any:
            value = torch.from_numpy(value) if isinstance(value, np.ndarray) else value
            return wrap(value, key) if isinstance(value, Tensor) else value

        with torch.set_grad_enabled(train and torch.is_grad_enabled()):
            args: list[Any] = []
            kwargs = {key: keyword(key, value) for key, value in self._input_args.items()}
            function = self._refer_func if refer else self._func
            if inspect.isclass(function):
                assert isinstance(inputs, dict), "With a class, the inputs have to be a dict"
                self.set_random_seed()
                function = function(**kwargs)
                assert not _parameters(function) or self._test_dtype or rounding, (
                    "A class with parameters needs test_dtype"
                )
            if isinstance(inputs, dict):
                kwargs = {key: operand(key, value) for key, value in inputs.items()}
            elif inputs is not None:
                assert isinstance(inputs, list | Tensor | np.ndarray), (
                    f"The inputs have to be a list, a dict or a tensor, not {type(inputs)}"
                )
                values = inputs if isinstance(inputs, list) else [inputs]
                args, kwargs = [operand(*item) for item in enumerate(values)], {}
            may_move = onednn_flag and isinstance(inputs, dict)
            return _run(wrap(function), args, kwargs, train, test_out and inputs is None, may_move)


def _run(
    function: Any, args: list[Any], kwargs: Arguments, train: bool, test_out: bool, may_move: bool
) -> list[Any]:
    operands = [*args, *kwargs.values(), *_parameters(function)] if train else []
    trained = [value for value in operands if isinstance(value, Tensor) and value.requires_grad]
    for tensor in trained:
        tensor.retain_grad()
        tensor.grad = None
    out_address = kwargs["out"].data_ptr() if test_out else None
    watched = [] if may_move else [*args, *(v for key, v in kwargs.items() if key != "out")]
    returned = call_unmoved(lambda: function(*args, **kwargs), watched)
    values = list(returned) if isinstance(returned, tuple | list) else [returned]
    if train:
        values[0].sum().backward()
    results = [v if isinstance(v, bool) else v.to("cpu") for v in values if v is not None]
    assert results or returned is not None, f"{function} returned None"
    for tensor in trained:
        assert tensor.grad is not None, "A tensor that requires a gradient got none"
        results.append(tensor.grad.to("cpu", copy=True))
    if test_out:
        assert returned.data_ptr() == kwargs["out"].data_ptr(), "The result is not `out`"
        results.append(returned.data_ptr() == out_address)
    return results


def _parameters(function: Any) -> list[Tensor]:
    return list(function.parameters()) if isinstance(function, Module) else []


def _to_16_bits(tensor: Tensor, bf16: bool, fp16: bool) -> Tensor:
    return tensor.to(bfloat16 if bf16 else float16 if fp16 else tensor.dtype)


def _snapshot(value: Any) -> Any:
    if isinstance(value, Tensor):
        return value.detach().clone().requires_grad_(value.requires_grad)
    if isinstance(value, dict):
        return {key: _snapshot(item) for key, item in value.items()}
    return value if isinstance(value, torch.Generator) else copy.deepcopy(value)
