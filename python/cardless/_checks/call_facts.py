"""What a rule can see of an operator call.

The core caches the verdict on each call that gives no finding (core/aten/rules), under one of two
keys. The coarse key holds each tensor's dtype, rank, contiguity, transposition, internal format and
device type, the length of each list, which arguments are None, and all bools, strings, dtypes and
memory formats. The sized key adds the tensors' sizes and all ints and floats. Both hold the compile
mode, whether a graph is being captured, and the enclosing composite.

The classes here record whether a rule has read something that only the sized key holds, or that
neither holds. The choice of key is therefore never made by hand.
"""

from collections.abc import Iterator
from typing import Any

import torch

from cardless._torch import internals

# The short names of dtypes that rule tables use. `f8` stands for both float8 formats.
DTYPE_NAMES: dict[str, list[torch.dtype]] = {
    "bool": [torch.bool],
    **{f"u{bits}": [getattr(torch, f"uint{bits}")] for bits in (8, 16, 32, 64)},
    **{f"i{bits}": [getattr(torch, f"int{bits}")] for bits in (8, 16, 32, 64)},
    **{f"f{bits}": [getattr(torch, f"float{bits}")] for bits in (16, 32, 64)},
    **{f"c{bits}": [getattr(torch, f"complex{bits}")] for bits in (32, 64, 128)},
    "bf16": [torch.bfloat16],
    "f8": [torch.float8_e4m3fn, torch.float8_e5m2],
}


def parse_dtypes(names: str) -> list[torch.dtype]:
    """Returns the dtypes that a text such as "f16 bf16" names."""
    return [dtype for name in names.split() for dtype in DTYPE_NAMES[name]]


def plain(dtype: torch.dtype) -> str:
    """Returns a dtype's name without the `torch.` prefix."""
    return str(dtype).removeprefix("torch.")


def listed(names: list[str]) -> str:
    """Returns argument names as a message shows them."""
    return ", ".join(f"`{name}`" for name in names)


def items_of(value: Any) -> list[Any]:
    """Returns the items of a list argument, or any other argument as a list of one."""
    return value if isinstance(value, list) else [value]


class TensorFacts:
    """The metadata of a tensor argument. A rule never sees its elements."""

    def __init__(
        self,
        dtype: torch.dtype,
        shape: list[int],
        on_device: bool,
        is_contiguous: bool,
        is_transposed: bool = False,
        internal_format: tuple[str, list[int]] | None = None,
    ) -> None:
        self.dtype = dtype
        self.ndim = len(shape)
        self.on_device = on_device
        self.is_contiguous = is_contiguous
        # Whether the last two dimensions are those of a transposed, dense matrix.
        self.is_transposed = is_transposed
        # The name of the storage's internal format, such as "FRACTAL_NZ", and the shape of the
        # tensor that was given it. The name is empty for a plain format.
        self.format, self.format_shape = internal_format or ("", [])
        self.was_shape_read = False
        self._shape = shape

    @property
    def shape(self) -> list[int]:
        """The sizes. Use `ndim` for the rank, which is cheaper to cache than `len(shape)`."""
        self.was_shape_read = True
        return self._shape

    @property
    def numel(self) -> int:
        count = 1
        for size in self.shape:
            count *= size
        return count


class CallFacts:
    """One call of an operator. `call[name]` is the argument of that name."""

    def __init__(
        self,
        name: str,
        overload: str,
        arguments: dict[str, Any],
        promoted: torch.dtype | None,
        jit: bool,
        chip: str,
        is_capturing: bool = False,
        within: str = "",
    ) -> None:
        self.name = name  # The qualified name, such as "aten::add".
        self.op = name.partition("::")[2]
        self.overload = overload
        self.promoted = promoted  # The dtype that a pointwise operator would compute in.
        self.jit = jit
        self.chip = chip  # The name of the chip's family.
        self.is_capturing = is_capturing  # The call would become part of a graph.
        # The composite that makes the call, if it is one that was given to `_C.name_composites`.
        self.within = within
        self._arguments = arguments
        self._was_number_read = False
        self.is_cacheable = True  # No rule has read anything that both keys lack.

    def __contains__(self, name: str) -> bool:
        return name in self._arguments

    def __getitem__(self, name: str) -> Any:
        value = self._arguments[name]
        if isinstance(value, torch.device):
            return torch.device(value.type)  # Neither cache key holds the device's index.
        if any(type(item) in (int, float) for item in items_of(value)):
            self._was_number_read = True
        return value

    def get(self, name: str) -> Any:
        """Returns the argument, or None if this operator has none of that name."""
        return self[name] if name in self._arguments else None

    def length(self, name: str) -> int:
        """Returns the length of a list argument, without reading its numbers."""
        return len(self._arguments[name])

    def is_given(self, name: str) -> bool:
        """Returns whether the call passes something other than the argument's default."""
        if self._arguments.get(name) in (None, []):
            return False
        default = next(each.default_value for each in self.schema.arguments if each.name == name)
        return default is None or bool(self[name] != default)

    @property
    def autograd_node(self) -> str:
        """The name of the node whose backward makes the call, or "" outside a backward pass."""
        self.is_cacheable = False
        node = internals.current_autograd_node()
        return "" if node is None else str(node.name())

    @property
    def allows_flash_attention(self) -> bool:
        self.is_cacheable = False
        return bool(torch.backends.cuda.flash_sdp_enabled())

    @property
    def schema(self) -> torch.FunctionSchema:
        return internals.get_schema(self.name, self.overload)

    def tensors(self, *names: str) -> Iterator[tuple[str, TensorFacts]]:
        """Yields the tensors among the named arguments, or among all if none is named."""
        for name in names or self._arguments:
            for item in items_of(self._arguments.get(name)):
                if isinstance(item, TensorFacts):
                    yield name, item

    def operands(self, *names: str) -> Iterator[tuple[str, TensorFacts]]:
        """Yields those of `tensors` that are on the device."""
        return ((name, tensor) for name, tensor in self.tensors(*names) if tensor.on_device)

    @property
    def is_sized(self) -> bool:
        """Whether a rule has read a size or a number, so that its verdict may depend on it."""
        return self._was_number_read or any(tensor.was_shape_read for _, tensor in self.tensors())
