"""Defines the functions of formats in `torch.ops.npu` too, where libraries call them."""

from collections.abc import Callable
from typing import Any

import torch

from cardless._torch import internals
from torch_npu import _formats, _storages

_library = torch.library.Library("npu", "FRAGMENT")
_DTYPES = "*, int? customize_dtype=None, int? input_dtype=None"
_KERNELS: dict[str, Callable[..., Any]] = {
    "get_npu_format(Tensor self) -> int": _formats.get_npu_format,
    "get_storage_size(Tensor self) -> int": _storages.get_storage_size,
    "_npu_format_cast(Tensor self, int acl_format) -> Tensor": _formats.npu_format_cast,
    f"npu_format_cast(Tensor self, int acl_format, {_DTYPES}) -> Tensor": _formats.npu_format_cast,
    f"npu_format_cast.Tensor(Tensor self, Tensor dst, {_DTYPES}) -> Tensor": (
        _formats.npu_format_cast
    ),
    f"npu_format_cast_(Tensor(a!) self, Tensor src, {_DTYPES}) -> Tensor(a!)": (
        _formats.npu_format_cast_
    ),
    f"npu_format_cast_.acl_format(Tensor(a!) self, int acl_format, {_DTYPES}) -> Tensor(a!)": (
        _formats.npu_format_cast_
    ),
    "empty_with_format(int[] size, *, ScalarType? dtype=None, Layout? layout=None, "
    "Device? device=None, bool? pin_memory=None, int acl_format=2) -> Tensor": (
        _formats.empty_with_format
    ),
}


def register() -> None:
    for schema, kernel in _KERNELS.items():
        internals.define_new(_library, schema)
        _library.impl(schema.partition("(")[0], kernel, "CompositeImplicitAutograd")
