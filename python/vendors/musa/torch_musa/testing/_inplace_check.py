"""Checks an in-place method of Tensor."""

import copy
from typing import Any

import torch
from torch import Tensor

from torch_musa.testing._arguments import Arguments, call_unmoved, converted
from torch_musa.testing._comparators import Comparator, DefaultComparator, assert_accepted, widened


class InplaceOpChek:
    """Runs the method `func_name` of copies of `self_tensor`, with the keywords `input_args`."""

    def __init__(
        self,
        func_name: str,
        self_tensor: Any,
        input_args: Arguments | None = None,
        comparators: list[Comparator] | None = None,
    ) -> None:
        self._func_name = func_name
        tensor = self_tensor if isinstance(self_tensor, Tensor) else torch.tensor(self_tensor)
        self._tensor = tensor.clone()
        self._input_args = copy.deepcopy(input_args or {})
        self._comparators = (
            [DefaultComparator(equal_nan=True)] if comparators is None else comparators
        )

    def check_address(self) -> None:
        """Asserts that the method changes the address of neither the tensor nor an argument."""
        tensor, arguments = self._operands("musa")
        method = getattr(tensor, self._func_name)
        call_unmoved(lambda: method(**arguments), [tensor, *arguments.values()])

    def check_res(self, cpu_to_fp32: bool = False) -> None:
        """Asserts that the tensor and the arguments end up as they do on the CPU."""
        runs = self._operands("musa"), self._operands("cpu", widen=cpu_to_fp32)
        for tensor, arguments in runs:
            getattr(tensor, self._func_name)(**arguments)
        (result, arguments), (golden, golden_arguments) = runs
        self.compare_res(result.cpu(), golden)
        self._compare(arguments, golden_arguments, "input_args")

    def compare_res(self, m_r: Any, c_r: Any) -> None:
        if isinstance(m_r, bool):
            assert m_r == c_r, f"{m_r} is not {c_r}"
        else:
            assert_accepted(self._comparators, m_r, c_r, "the result")

    def _operands(self, device: str, widen: bool = False) -> tuple[Tensor, Arguments]:
        def place(tensor: Tensor) -> Tensor:
            return (widened(tensor) if widen else tensor).to(device)

        return place(self._tensor).clone(), converted(self._input_args, place)

    def _compare(self, result: Any, golden: Any, what: str) -> None:
        assert type(result) is type(golden), f"{what}: types {type(result)} and {type(golden)}"
        if isinstance(result, Tensor):
            assert_accepted(self._comparators, result.cpu(), golden.cpu(), what)
        elif isinstance(result, dict | list):
            assert len(result) == len(golden), f"{what}: lengths {len(result)} and {len(golden)}"
            for key in result if isinstance(result, dict) else range(len(result)):
                self._compare(result[key], golden[key], f"{what}[{key!r}]")
        else:
            assert result == golden, f"{what}: {result!r} is not {golden!r}"
