"""`torch_npu.HiFloat8Tensor`. Checkpoints name it by this module, as the vendor's do."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

import torch_npu
from cardless._torch import internals
from torch_npu._dtype_codes import CODES

_aten = torch.ops.aten
# These operators only move elements, so they run on the bytes.
_MOVES = (
    *(_aten.view.default, _aten._unsafe_view.default, _aten.slice.Tensor, _aten.transpose.int),
    *(_aten.clone.default, _aten.detach.default),
)


def _encode(values: Tensor) -> Any:
    return torch_npu.npu_dtype_cast(values, CODES["hifloat8"])


def _decode(tensor: "_HiFloat8Tensor", dtype: torch.dtype | None = None) -> Any:
    return torch_npu.npu_dtype_cast(tensor._data, dtype or tensor.dtype, CODES["hifloat8"])


class _StraightThrough(torch.autograd.Function):
    """Applies a conversion, and passes the gradient on as it is."""

    @staticmethod
    def forward(ctx: Any, tensor: Tensor, convert: Callable[[Any], Tensor]) -> Tensor:
        return convert(tensor)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return grad, None


_convert: Any = _StraightThrough.apply


class _HiFloat8Tensor(Tensor):
    """Holds HiFloat8 values in the bytes of `data`, and computes as a tensor of `dtype`."""

    _data: Tensor
    __torch_function__ = internals.disabled_torch_function

    def __new__(cls, *, data: Tensor, dtype: torch.dtype = torch.float32) -> "_HiFloat8Tensor":
        if data.itemsize != 1 or data.requires_grad:
            raise ValueError(f"`data` has to be bytes that need no gradient, but is {data.dtype}.")
        data = data.view(torch.uint8) if data.device.type == "npu" else data.to("npu")
        self: _HiFloat8Tensor = internals.wrapper_like(cls, data, dtype)
        self._data = data
        return self

    @classmethod
    def make_like(cls, tensor: Tensor, *, data: Tensor, **kwargs: Any) -> "_HiFloat8Tensor":
        return cls(data=data, **{"dtype": tensor.dtype, **kwargs})

    @classmethod
    def to_hifloat8(cls, tensor: Tensor) -> Any:
        tensor = tensor if tensor.device.type == "npu" else tensor.to("npu")
        if tensor.dtype not in (torch.float16, torch.bfloat16):
            tensor = tensor.float()
        return _convert(tensor, lambda values: cls(data=_encode(values), dtype=values.dtype))

    def from_hifloat8(self, dtype: torch.dtype | None = None) -> Any:
        return _convert(self, lambda tensor: _decode(tensor, dtype))

    def to_dtype(self, dtype: torch.dtype) -> "_HiFloat8Tensor":
        """Returns the same bytes as a tensor that computes in `dtype`."""
        return self.make_like(self, data=self._data, dtype=dtype)

    def float(self) -> Any:
        return self.from_hifloat8(torch.float32)

    def __repr__(self) -> str:  # type: ignore[override]
        return f"HiFloat8Tensor(data={_decode(self)})"

    @classmethod
    def _make_in_reduce_ex(cls, data: Tensor, dtype: torch.dtype) -> "_HiFloat8Tensor":
        return cls(data=data, dtype=dtype)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self._make_in_reduce_ex, (self._data, self.dtype)

    def half(self) -> Any:
        return self.from_hifloat8(torch.float16)

    def bfloat16(self) -> Any:
        return self.from_hifloat8(torch.bfloat16)

    @classmethod
    def __torch_dispatch__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        kwargs = kwargs or {}
        if func in _MOVES:
            return cls.make_like(args[0], data=func(args[0]._data, *args[1:], **kwargs))
        plain_args, plain_kwargs = internals.tree_map_only(cls, _decode, (args, kwargs))
        result = func(*plain_args, **plain_kwargs)
        for index, argument in enumerate(func._schema.arguments):
            if argument.alias_info and argument.alias_info.is_write:
                key = index if index < len(args) else argument.name
                given, written = (args, plain_args) if key == index else (kwargs, plain_kwargs)
                if isinstance(given[key], cls):
                    given[key]._data.copy_(_encode(written[key]))
                    result = given[key] if result is written[key] else result
        return result
