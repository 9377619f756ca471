"""The object that Triton calls to launch one compiled kernel."""

from collections.abc import Callable, Iterator, Sequence
from operator import index
from typing import Any

from cardless import _C
from cardless._checks import rules, sites

# The place of a value among a kernel's arguments, and then within tuples.
Path = tuple[int, ...]
Hook = Callable[[object], None] | None


def _descriptor_fields(descriptor: Any) -> list[object]:
    """Returns the numbers that Triton's IR has in place of a tensor descriptor."""
    flags = [descriptor.padding == "nan"] if hasattr(descriptor, "padding") else []
    flags += [descriptor.round_f32_to_tf32] if hasattr(descriptor, "round_f32_to_tf32") else []
    layout = [*descriptor.shape, *descriptor.strides]
    return [descriptor.base, *layout, *flags, *layout]


class Launcher:
    """A vendor's subclass may refuse more, in `check_grid`."""

    def __init__(self, source: Any, metadata: Any) -> None:
        self.metadata = metadata
        self._types: list[Any] = list(source.signature.values())
        self._names = [str(name) for name in source.signature]
        self._constants: set[Path] = set(getattr(source, "constants", ()))
        self._kernel: _C.TritonKernel | None = None
        # Most kernels have neither tuples nor descriptors, and only need their constants dropped.
        is_flat = all(isinstance(it, str) and "tensordesc" not in it for it in self._types)
        places = (i for i, kind in enumerate(self._types) if not self._is_constant(kind, (i,)))
        self._places = list(places) if is_flat else None

    def _is_constant(self, kind: Any, path: Path) -> bool:
        return kind == "constexpr" or path in self._constants

    def _leaves(self, kinds: Any, values: Any, path: Path = ()) -> Iterator[tuple[Path, object]]:
        for i, (kind, value) in enumerate(zip(kinds, values, strict=True)):
            place = (*path, i)
            if self._is_constant(kind, place):
                continue
            if isinstance(kind, tuple):
                yield from self._leaves(kind, value, place)
            elif "tensordesc" in kind:
                yield from ((place, field) for field in _descriptor_fields(value))
            else:
                yield place, value

    def _load(self, text: bytes, arguments: Sequence[object]) -> _C.TritonKernel:
        names = [
            self._names[first] + "".join(f"[{i}]" for i in rest)
            for (first, *rest), _ in self._leaves(self._types, arguments)
        ]
        self._kernel = _C.TritonKernel(text, self.metadata.name, names, sites.number_of)
        return self._kernel

    def check_grid(self, x: int, y: int, z: int) -> None:
        try:
            largest = max(abs(index(x)), abs(index(y)), abs(index(z)))
        except TypeError:
            message = f"The grid {x, y, z} has to be of integers. `triton.cdiv` rounds up."
            raise TypeError(message) from None
        if largest >= 2**31:
            raise OverflowError("launch grid dimension exceeds int32")

    def __call__(
        self,
        x: int,
        y: int,
        z: int,
        stream: int,
        text: bytes,
        packed_metadata: object,
        launch_metadata: object,
        enter_hook: Hook,
        exit_hook: Hook,
        *arguments: object,
    ) -> None:
        kernel = self._kernel or self._load(text, arguments)
        if self._places is None:
            values = [value for _, value in self._leaves(self._types, arguments)]
        else:
            values = [arguments[i] for i in self._places]
        self.check_grid(x, y, z)
        if enter_hook is not None:
            enter_hook(launch_metadata)
        if refused := kernel.launch(x, y, z, stream, values):
            detail = f"`{refused}` is not on the current device, {_C.current_device()}."
            rules.report("triton-host-tensor", f"triton::{self.metadata.name}", detail)
        if exit_hook is not None:
            exit_hook(launch_metadata)
