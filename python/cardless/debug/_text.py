"""Formats snapshots as the vendor does, since scripts search for [WARNING] and [ERROR]."""

from collections.abc import Callable
from typing import Any

from cardless.debug._calls import ObservedCall, split
from cardless.debug._snapshots import Snapshot, numbers

Say = Callable[[str], None]
RULER = "=" * 28


def count_bad(seen: Snapshot) -> tuple[int, int]:
    """Returns the numbers of NaNs and of infinities."""
    if seen.values is None or not (seen.dtype.is_floating_point or seen.dtype.is_complex):
        return 0, 0
    values = numbers(seen.values)
    return int(values.isnan().sum()), int(values.isinf().sum())


def inline(value: Any) -> str:
    if isinstance(value, list | tuple):
        items = "".join(f"{inline(item)}, " for item in value)
        return f"[{items}]" if isinstance(value, list) else f"({items})"
    if not isinstance(value, Snapshot):
        return str(value)
    nans, infs = count_bad(value)
    head, tail = ("[WARNING] ", f"nan_num={nans}, inf_num={infs}") if nans or infs else ("", "")
    return (
        f"{head}Tensor <shape={value.shape}, dtype={value.dtype}, stride={value.stride}, "
        f"is_contiguous={value.is_contiguous}, device={value.device}, size={value.numel}, {tail}>"
    )


def inputs(call: ObservedCall) -> str:
    return "\n".join(["....... input .........", *map(_listed, split(call.inputs))])


def outputs(call: ObservedCall) -> str:
    return f"...... output ........\n{_listed(call.outputs)}"


def _listed(value: Any) -> str:
    if not isinstance(value, list | tuple | dict):
        return inline(value)
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return "".join(f"{key}: {inline(item)}, \n" for key, item in items)
