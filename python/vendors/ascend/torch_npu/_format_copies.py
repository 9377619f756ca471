"""Carries internal formats through deep copies and checkpoints, as the vendor's package does."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from cardless import _C
from cardless._api.sharing import bytes_of
from cardless._torch import patches
from torch_npu import _formats
from torch_npu._formats import Format
from torch_npu.utils import storage as old_checkpoints

# A checkpoint describes a storage in the keys of its tensor's metadata, such as "base_sizes_/4/8/".
_FORMAT_KEY, _SIZES_KEY = "npu_format_/", "base_sizes_/"


def _key(prefix: str, numbers: Sequence[int]) -> str:
    return prefix + "".join(f"{number}/" for number in numbers)


def _saving(get_metadata: Callable[..., dict[str, bool]]) -> Any:
    def describe(tensor: torch.Tensor) -> dict[str, bool]:
        metadata = get_metadata(tensor)
        if tensor.device.type != "npu" or tensor.layout != torch.strided:
            return metadata
        if internal := _C.internal_format(tensor):
            name, sizes = internal
        elif (plain := _formats.plain_tag(tensor)) is not None:
            name, sizes = plain.name, list(tensor.shape)
        else:
            return metadata
        keys = [
            _FORMAT_KEY + name,
            f"origin_format_/{_formats.base_of(Format[name])}",
            _key(_SIZES_KEY, sizes),
            _key("base_strides_/", torch.empty(sizes, device="meta").stride()),
            _key("storage_sizes_/", sizes),
        ]
        return metadata | dict.fromkeys(keys, True)

    return describe


def _loading(set_metadata: Callable[..., None]) -> Any:
    def restore(tensor: torch.Tensor, metadata: dict[str, bool]) -> None:
        set_metadata(tensor, metadata)
        fields = {key.partition("/")[0] + "/": key.partition("/")[2] for key in metadata}
        layout = Format.__members__.get(fields.get(_FORMAT_KEY, ""))
        if tensor.device.type != "npu" or layout is None:
            return
        if layout == _formats.base_of(layout):
            _formats.tagged(tensor, layout)
        elif _formats.is_available(layout, tensor):
            sizes = [int(size) for size in fields.get(_SIZES_KEY, "").split("/") if size]
            _C.set_internal_format(tensor, (layout.name, sizes or list(tensor.shape)))

    return restore


def _deep_copying(deepcopy: Callable[..., torch.UntypedStorage]) -> Any:
    def copy(self: torch.UntypedStorage, memo: dict[Any, Any]) -> torch.UntypedStorage:
        result = deepcopy(self, memo)
        if self.device.type == "npu" and (internal := _C.internal_format(bytes_of(self))):
            _C.set_internal_format(bytes_of(result), internal)
        return result

    return copy


def install() -> None:
    why = "A card's checkpoint may name these, and `torch.load` has to allow that by default."
    patches.declare("torch._weights_only_unpickler._marked_safe_globals_set", why)
    torch.serialization.add_safe_globals([Format, old_checkpoints._rebuild_npu_tensor])
    why = "The card keeps a tensor's internal format in a checkpoint."
    patches.wrap(torch._utils, "get_tensor_metadata", _saving, why)
    patches.wrap(torch._utils, "set_tensor_metadata", _loading, why)
    why = "The card keeps a tensor's internal format in a deep copy."
    patches.wrap(torch.UntypedStorage, "__deepcopy__", _deep_copying, why)
