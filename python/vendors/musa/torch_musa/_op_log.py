"""Writes the log of TORCH_MUSA_OP_DEBUG: a line in one file, and a folder, for each call."""

import contextlib
import functools
import itertools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from cardless import _files
from cardless._torch.internals import OpOverload, current_dispatch_mode, tree_leaves
from cardless.debug._calls import ObservedCall, joined
from cardless.debug._modes import PlainTensorMode
from cardless.debug._snapshots import Snapshot, numbers, privately

_PREFIX = "TORCH_MUSA_OP_DEBUG_"


class _Settings:
    def __init__(self) -> None:
        level = _integer("LEVEL", 1, range(1, 7), "1 to 6")
        length = _integer("LENGTH", 50, range(2**63), "a count of elements")
        self.has_signatures = level in (2, 5, 6)
        self.has_data = level >= 3
        self.length = length if level in (3, 5) else None
        self._only, self._never = _words("LIST"), _words("BLACK_LIST")
        if self._only and self._never:
            raise ValueError(f"Set {_PREFIX}LIST or {_PREFIX}BLACK_LIST, but not both.")

    def covers(self, name: str) -> bool:
        is_listed = any(word in name.lower() for word in self._only or self._never)
        return is_listed == bool(self._only)


class OpLog(PlainTensorMode):
    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._numbers = itertools.count(1)

    def stop(self) -> None:
        if current_dispatch_mode() is self:
            self.__exit__(None, None, None)  # type: ignore[no-untyped-call]

    @functools.cached_property
    def _settings(self) -> _Settings:
        """The settings, read at the first call so that a bad value cannot break an import."""
        return _Settings()

    @functools.cached_property
    def _root(self) -> Path:
        """A new folder for this process's log, even if several ranks make one at once."""
        name = os.environ.get(f"{_PREFIX}DIR", "").strip() or "DEBUG_DIR"
        first = Path(name).expanduser().absolute()
        folder, suffixes = first, itertools.count(1)
        first.parent.mkdir(parents=True, exist_ok=True)
        while True:
            with contextlib.suppress(FileExistsError):
                folder.mkdir()
                return folder
            folder = Path(f"{first}_{next(suffixes)}")

    def _dispatch(self, op: OpOverload, args: Any, kwargs: dict[str, Any]) -> Any:
        overload = op.__name__.removesuffix(".default")
        if not _uses_device((args, kwargs)) or not self._settings.covers(overload):
            return op(*args, **kwargs)
        settings, number, name = self._settings, next(self._numbers), op._opname
        call = ObservedCall(
            op, joined(args, kwargs), values=settings.has_signatures or settings.has_data
        )
        entry = _Entry(self._root / f"{number:04}_{name}", settings)
        # The inputs are written first, in case the call does not return.
        with entry.writing(f"Operator name : {name} Yaml: {overload}"):
            entry.summary.append(f"{number}:  Operator : {name}")
            for value in call.inputs.values():
                entry.add(value, "tensor")
        call.run()
        with entry.writing(" ------------output----------------"):
            entry.add(call.outputs, "output_tensor")
        return call.result


class _Entry:
    """One call's folder, and its lines of the full log."""

    def __init__(self, folder: Path, settings: _Settings) -> None:
        folder.mkdir()
        self._folder, self._settings = folder, settings
        self._tensors = itertools.count(1)

    @contextlib.contextmanager
    def writing(self, heading: str) -> Iterator[None]:
        self.details, self.summary = [heading], list[str]()
        with privately():
            yield
        files = self._folder / "log.txt", self._folder.parent / "full_log.txt"
        for path, lines in zip(files, (self.details, self.summary), strict=True):
            _files.append_to_report(path, "".join(f"{line}\n" for line in lines))

    def add(self, value: Any, stem: str) -> None:
        if isinstance(value, Snapshot):
            self._add_tensor(value, f"{stem}_{next(self._tensors)}")
        elif isinstance(value, list | tuple):
            self.details.append("Iterable data : ")
            for item in value:
                self.add(item, stem)
            self.details.append("End of Iterable data.")
        else:
            self.details.append("Optional : Null " if value is None else f"Data : {value}")

    def _add_tensor(self, seen: Snapshot, file: str) -> None:
        dtype = torch.empty(0, dtype=seen.dtype, device="cpu").type().rpartition(".")[2]
        line = (
            f"Tensor size : {seen.numel} shape : {list(seen.shape or ())} "
            f"strides : {list(seen.stride or ())} dtype : {dtype.removesuffix('Tensor')} "
            f"device : {seen.device}"
        )
        self.details.append(line)
        self.summary.append(f"   {line}")
        if seen.values is None:
            return
        values = numbers(seen.values).flatten()
        if self._settings.has_signatures:
            self._add_signature(values)
        if self._settings.has_data:
            items = values[: self._settings.length].tolist()
            _files.write_report(self._folder / file, "".join(f"{item}\n" for item in items))

    def _add_signature(self, values: Tensor) -> None:
        if values.is_complex():
            for lines in self.details, self.summary:
                lines.append("[Warning] Unsupported Dtype: Complex.")
            return
        self.details.append("Tensor Signature: ")
        for kind, found in ("NaN", values.isnan()), ("Inf", values.isinf()):
            if found.any():
                self.details.append(f"Warning: {kind} Detected.")
                self.summary.append(f"   [Warning] {kind} detected in Tensor.")
        if values.dtype == torch.bool:
            self.details += [f"BoolTensor with : {int(values.sum())} of True.", "=" * 38]
        elif values.isfinite().any():
            self.details += [*_statistics(values.double()), "=" * 38]
        elif values.numel():
            self.details.append("Warning: Tensor only has NaN or Inf.")
            self.summary.append("   [Error] Values in tensor is all of inf or nan.")


def _statistics(values: Tensor) -> list[str]:
    """Describes the finite values. As with the vendor, the mean divides by the full count."""
    finite = values[values.isfinite()]
    mean = finite.sum() / len(values)
    deviation = ((finite - mean).square().sum() / len(values)).sqrt()
    sides = [side for side in (finite[finite > 0], finite[finite < 0]) if len(side)] or [finite]
    nearest = [side[side.abs().argmin()] for side in sides]
    return [
        f"Max, Min & Avg Value : {finite.max():g} , {finite.min():g} , {mean:g}",
        f"Value Nearest Zero : {nearest[0]:g} : {nearest[-1]:g}",
        f"Sum, AbsSum, STD : {finite.sum():g} , {finite.abs().sum():g} , {deviation:g}",
    ]


def _uses_device(arguments: Any) -> bool:
    devices = (leaf.device if isinstance(leaf, Tensor) else leaf for leaf in tree_leaves(arguments))
    return any(isinstance(device, torch.device) and device.type == "musa" for device in devices)


def _integer(name: str, default: int, allowed: range, accepted: str) -> int:
    text = os.environ.get(_PREFIX + name, "").strip() or str(default)
    if not text.isdecimal() or int(text) not in allowed:
        raise ValueError(f"{_PREFIX}{name} is {text!r}, but has to be {accepted}.")
    return int(text)


def _words(name: str) -> list[str]:
    return os.environ.get(_PREFIX + name, "").lower().replace(",", " ").split()
