"""Runs a call, and reports where its results differ from the CPU's."""

import collections
import dataclasses
import numbers as number_types
import textwrap
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from cardless._torch.internals import tree_leaves
from cardless.debug import _operators, _reference, _text
from cardless.debug._calls import ObservedCall
from cardless.debug._operators import Arguments
from cardless.debug._snapshots import Snapshot, numbers, privately, snapshots_in

_MOST_SHOWN = 20


@dataclasses.dataclass(frozen=True)
class Tolerance:
    atol: float
    rtol: float

    def __post_init__(self) -> None:
        for name, value in dataclasses.asdict(self).items():
            if not value >= 0:
                raise ValueError(f"{name} has to be zero or more, but is {value}")

    def misses(self, actual: Tensor, expected: Tensor) -> Tensor:
        expected = numbers(expected)
        actual = numbers(actual).to(expected.dtype)
        return ~torch.isclose(actual, expected, self.rtol, self.atol, equal_nan=True)


def compare(
    call: ObservedCall, name: str, tolerance: Tolerance, verbose: bool, say: _text.Say
) -> bool | None:
    """Runs `call`. Returns whether the CPU agrees, or None if the CPU cannot run it."""
    say(f"{name} starts to run ...")
    call.run()
    with privately():
        # The device's own errors are raised here, so that they are not mistaken for the CPU's.
        actual = None if call.result is None else call.outputs
        try:
            expected, arguments = _reference.repeat(call, say)
        except Exception as error:
            say(f"{_reference.first_line(error)}\n[WARNING] {name} has not been tested!")
            return None
        report = _difference(actual, expected, tolerance)
        report += "".join(_side_effects(call, arguments, tolerance))
        if not report:
            say(f"{name} succeeds to pass CompareWithCPU test")
            return True
        details = f"{_text.inputs(call)}\n{_text.outputs(call)}\n" if verbose else ""
        say(
            f"\n{_text.RULER}\n[ERROR] {name} fails to pass CompareWithCPU test\n{details}"
            f"\n...... compare with cpu .......\n{report}\n{_text.RULER}"
        )
        return False


def _side_effects(call: ObservedCall, on_cpu: Arguments, tolerance: Tolerance) -> Iterator[str]:
    """Yields the differences in the arguments after the call.

    It also checks those that the schema does not mark as written, since batch norm writes such
    arguments and a faulty kernel might.
    """
    returned = {id(leaf) for leaf in tree_leaves(call.result)}
    sharers = collections.Counter(_storage(seen) for seen in snapshots_in(call.inputs))
    for key, inputs in call.inputs.items():
        if not snapshots_in(inputs):
            continue
        is_written = _operators.writes(call.function, key)
        after = None
        pairs = zip(tree_leaves(inputs), tree_leaves(on_cpu[key]), strict=True)
        for index, (before, expected) in enumerate(pairs):
            if not isinstance(before, Snapshot) or id(before.tensor) in returned:
                continue
            if before.values is None and not is_written:
                continue
            # A write through another view of the storage changes this tensor, but not its separate
            # CPU copy.
            if sharers[_storage(before)] > 1 and _is_unchanged(before, expected):
                continue
            after = after or tree_leaves(call.after(key))
            if report := _difference(after[index], expected, tolerance):
                place = f"{key}[{index}]" if isinstance(inputs, list | tuple) else key
                yield f"Argument {place} is not close:\n{textwrap.indent(report, '    ')}"


def _storage(seen: Snapshot) -> int:
    return id(seen.tensor) if seen.stride is None else seen.tensor.untyped_storage().data_ptr()


def _is_unchanged(before: Snapshot, after: Tensor) -> bool:
    if before.values is None or before.shape != after.shape:
        return False
    return not Tolerance(0, 0).misses(before.values, after).any()


def _difference(actual: Any, expected: Any, tolerance: Tolerance) -> str:
    """Describes how two results differ, or returns "" if they agree."""
    if expected is _reference.UNSPECIFIED:
        return ""
    if isinstance(actual, Snapshot) and isinstance(expected, Tensor):
        return _tensor_difference(actual, Snapshot(expected, is_read=True), tolerance)
    lists = isinstance(actual, list | tuple) and isinstance(expected, list | tuple)
    if lists and len(actual) == len(expected):
        reports = (_difference(*pair, tolerance) for pair in zip(actual, expected, strict=True))
        return "".join(
            f"Output {index} is not close:\n{textwrap.indent(report, '    ')}"
            for index, report in enumerate(reports)
            if report
        )
    if isinstance(expected, Tensor):
        expected = Snapshot(expected, is_read=True)
    both_nan = all(isinstance(v, number_types.Number) and v != v for v in (actual, expected))
    if both_nan or actual == expected:
        return ""
    return f"Values are not equal: {_text.inline(actual)} vs {_text.inline(expected)}\n"


def _tensor_difference(actual: Snapshot, expected: Snapshot, tolerance: Tolerance) -> str:
    if actual.shape != expected.shape:
        return f"Tensor shapes are not equal: {actual.shape} vs {expected.shape}\n"
    if actual.values is None or expected.values is None:
        return ""
    misses = tolerance.misses(actual.values, expected.values).nonzero()
    if not len(misses):
        return ""
    lines = ["Tensor values are not close"]
    if len(misses) > _MOST_SHOWN:
        lines.append(f"\nToo many indices (total {len(misses)}) to print \n\n...\n")
    ours, theirs = numbers(actual.values), numbers(expected.values)
    lines += [
        f"Element at index {index} is not close:"
        f"{ours[index].item()}({actual.device}) vs {theirs[index].item()}(cpu)"
        for index in map(tuple, misses[:_MOST_SHOWN].tolist())
    ]
    lines += ["\n...\n", *(f"{_text.inline(s)}\n{s.values}" for s in (actual, expected))]
    return "\n".join(lines) + "\n"
