"""`torch_npu.utils.FlopsCounter`."""

import math
import re
from typing import Any

import torch
from torch.utils.flop_counter import flop_registry
from typing_extensions import Self

from cardless._torch import internals
from cardless._torch.internals import OpOverload, current_dispatch_mode
from cardless.debug._calls import joined
from cardless.debug._modes import PlainTensorMode
from cardless.debug._operators import argument

# Under inference mode these operators arrive whole, and have to be decomposed to be counted.
_COMPOSITES = re.compile(r"aten::(linear|matmul|einsum|tensordot|conv\w*\dd|scaled_dot.*)")
# For each operator: the number of GEMMs with the keys' head size, and of those with the values'.
_ATTENTION = {
    "aten::_scaled_dot_product_fused_attention_overrideable": (1, 1),
    "aten::_scaled_dot_product_fused_attention_overrideable_backward": (3, 2),
    "npu::npu_fusion_attention": (1, 1),
    "npu::npu_fusion_attention_grad": (3, 2),
}


def _attention(op: OpOverload, args: Any, kwargs: Any) -> int:
    def given(name: str) -> Any:
        return argument(op, joined(args, kwargs), name)

    def lengths(name: str) -> list[int]:
        return [end - start for start, end in zip([0, *given(name)], given(name), strict=False)]

    query, key, value = given("query"), given("key"), given("value")
    layout = (given("input_layout") or "BNSD").upper()
    if layout == "TND":
        pairs = zip(lengths("actual_seq_qlen"), lengths("actual_seq_kvlen"), strict=True)
        scores = sum(map(math.prod, pairs)) * math.prod(query.shape[1:])
    else:
        scores = query.numel() * key.size(layout.index("S"))
    by_keys, by_values = _ATTENTION[op._schema.name]
    return int(2 * scores * (by_keys * key.size(-1) + by_values * value.size(-1)) // key.size(-1))


class _Counting(PlainTensorMode):
    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.is_paused = False
        self.recorded = self.traversed = 0

    def _dispatch(self, op: OpOverload, args: Any, kwargs: dict[str, Any]) -> Any:
        if not any(isinstance(x, torch.Tensor) and x.device.type == "npu" for x in args):
            return op(*args, **kwargs)
        if _COMPOSITES.fullmatch(op._schema.name) and op._can_decompose():
            with self:
                return op._op_dk(internals.DispatchKey.CompositeImplicitAutograd, *args, **kwargs)
        result, flops = op(*args, **kwargs), 0
        if op._schema.name in _ATTENTION:
            flops = _attention(op, args, kwargs)
        elif formula := flop_registry.get(op.overloadpacket):
            flops = formula(
                *args, **{k: v for k, v in kwargs.items() if k != "out"}, out_val=result
            )
        self.traversed += flops
        self.recorded += 0 if self.is_paused else flops
        return result


class FlopsCounter:
    """Counts the FLOPs of matmuls, convolutions and attention, forward and backward."""

    # As with the vendor, all instances share one count.
    _counting: _Counting | None = None

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def start(self) -> None:
        """Starts to count this thread's calls and its backward passes."""
        if FlopsCounter._counting is None:
            FlopsCounter._counting = _Counting().__enter__()

    def stop(self) -> None:
        """Stops counting, and resets the counts."""
        if self._counting is None:
            return
        if current_dispatch_mode() is not self._counting:
            raise RuntimeError(
                "FlopsCounter has to stop in the thread and the dispatch mode where it started."
            )
        self._counting.__exit__(None, None, None)  # type: ignore[no-untyped-call]
        FlopsCounter._counting = None

    def pause(self) -> None:
        """Leaves what follows, such as a recomputation, out of the first count."""
        if self._counting:
            self._counting.is_paused = True

    def resume(self) -> None:
        """Ends a pause."""
        if self._counting:
            self._counting.is_paused = False

    def get_flops(self) -> list[int]:
        """Returns two counts. The first leaves out the paused work, and the second includes it."""
        return [self._counting.recorded, self._counting.traversed] if self._counting else [0, 0]
