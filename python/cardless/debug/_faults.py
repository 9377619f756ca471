"""Corrupts one result, as a faulty card would, so that detection and recovery can be tested."""

import math
from typing import Any, Literal

import torch
from torch import Tensor

from cardless._api.devices import device_type
from cardless._checks import rules
from cardless._torch import internals
from cardless._torch.internals import OpOverload, OpOverloadPacket, pop_mode, push_mode, tree_leaves
from cardless.debug import _operators
from cardless.debug._calls import joined
from cardless.debug._modes import PlainTensorMode
from cardless.debug._snapshots import privately

_COMPOSITE = internals.DispatchKey.CompositeImplicitAutograd
_INTEGERS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


class InjectFault(PlainTensorMode):
    """Changes one element of the result of one call of `op` on the device.

    `fault` is "nan", "inf" or the bit to flip, from 0 for the lowest. `call` counts from 0 among
    the calls in `phase`, or in both passes. `element` indexes the flattened result `output`.
    """

    def __init__(
        self,
        op: OpOverload | OpOverloadPacket | str,
        fault: Literal["nan", "inf"] | int = "nan",
        *,
        phase: Literal["forward", "backward"] | None = None,
        call: int = 0,
        output: int = 0,
        element: int = 0,
    ) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        if fault not in ("nan", "inf") and not (isinstance(fault, int) and fault >= 0):
            raise ValueError(f"fault must be 'nan', 'inf' or a bit's number, not {fault!r}")
        if phase not in (None, "forward", "backward"):
            raise ValueError(f"phase must be 'forward', 'backward' or None, not {phase!r}")
        for name, number in {"call": call, "output": output, "element": element}.items():
            if not isinstance(number, int) or number < 0:
                raise ValueError(f"{name} must be an index from 0, not {number!r}")
        self._op, self._fault, self._phase = _operator(op), fault, phase
        self._call, self._output, self._element = call, output, element
        self._calls = 0

    def __enter__(self) -> Any:
        self._calls = 0
        return super().__enter__()

    def __exit__(self, kind: Any, *exception: Any) -> None:
        super().__exit__(kind, *exception)  # type: ignore[no-untyped-call]
        # Otherwise a test of recovery would pass with nothing to recover from.
        if kind is None and self._calls <= self._call:
            raise RuntimeError(
                f"No fault was injected: it was meant for call {self._call} of {self._op}, which "
                f"ran {self._calls} times on the device. An op that PyTorch composes, such as "
                "linear, is seen only as its parts, which NanInfTracker lists."
            )

    def _dispatch(self, op: OpOverload, args: Any, kwargs: dict[str, Any]) -> Any:
        is_chosen = self._op in (op, op.overloadpacket)
        # Under inference_mode a composite operator arrives whole, and its parts have to be seen
        # too.
        if not is_chosen and op.has_kernel_for_dispatch_key(_COMPOSITE):
            push_mode(self)
            try:
                return op.decompose(*args, **kwargs)
            finally:
                pop_mode()
        result = op(*args, **kwargs)
        phase = "backward" if internals.is_in_backward() else "forward"
        if not is_chosen or self._phase not in (None, phase):
            return result
        written = [x for key, x in joined(args, kwargs).items() if _operators.writes(op, key)]
        outputs = tree_leaves(written if result is None else result)
        if any(isinstance(x, Tensor) and x.device.type == device_type() for x in outputs):
            self._calls += 1
            if self._calls == self._call + 1:
                with privately(), rules.lifted():
                    self._corrupt(self._chosen(op, outputs))
        return result

    def _chosen(self, op: OpOverload, outputs: list[Any]) -> Tensor:
        if not _operators.computes(op):
            raise ValueError(f"{op} computes no values of its own to corrupt")
        tensor = outputs[self._output] if self._output < len(outputs) else None
        if not isinstance(tensor, Tensor):
            raise IndexError(f"{op} gave no tensor as its output {self._output}")
        if self._element >= tensor.numel():
            raise IndexError(f"{op} gave {tensor.numel()} values, so no element {self._element}")
        element, rest = tensor.detach(), self._element
        for size in reversed(tensor.shape):
            rest, index = divmod(rest, size)
            element = element.select(-1, index)
        return element

    def _corrupt(self, element: Tensor) -> None:
        bits = 8 * element.itemsize
        if isinstance(self._fault, str) and element.is_floating_point():
            element.fill_(math.nan if self._fault == "nan" else math.inf)
        elif isinstance(self._fault, int) and self._fault < bits and element.itemsize in _INTEGERS:
            mask = -(1 << self._fault) if self._fault == bits - 1 else 1 << self._fault
            element.view(_INTEGERS[element.itemsize]).bitwise_xor_(mask)
        else:
            raise ValueError(f"{self._op} gave {element.dtype}, which has no fault {self._fault!r}")


def _operator(op: object) -> OpOverload | OpOverloadPacket:
    found: Any = op
    if isinstance(op, str):
        found = torch.ops
        for part in op.removeprefix("torch.ops.").replace("::", ".").split("."):
            found = getattr(found, part, None)
    if not isinstance(found, OpOverload | OpOverloadPacket):
        raise ValueError(f"op must be an operator, as torch.ops.aten.mm or 'aten::mm', not {op!r}")
    return found
