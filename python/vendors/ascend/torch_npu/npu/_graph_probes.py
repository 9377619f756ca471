"""Prints or saves a tensor in stream order, which also works at each replay of a graph."""

import collections
import datetime
import io
import itertools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import torch

from cardless import _C, _files, _outputs
from cardless._api import devices, host_calls
from cardless._torch import internals

_SAVED = _outputs.Kind("from torch.save", _outputs.starting_with(rb"PK.{0,1024}data\.pkl"))
_library = torch.library.Library("npu", "FRAGMENT")
_file_numbers: dict[Path, Iterator[int]] = collections.defaultdict(itertools.count)


def _probe(tensors: Sequence[torch.Tensor], use: Callable[[list[torch.Tensor]], None]) -> None:
    """Calls `use` with CPU copies of the tensors' values at this point of the stream."""
    kept = [tensor.detach() for tensor in tensors]

    def fetch() -> None:
        copies = [tensor.to("cpu", non_blocking=True) for tensor in kept]
        host_calls.after_queued_work(lambda: use(copies))

    if kept[0].is_cpu:
        return use(kept)
    with devices.device_of(kept[0]):
        _C.call_in_stream_order(fetch)


def _print(tensor: torch.Tensor, *, tensor_name: str | None = None) -> None:
    label = "" if tensor_name is None else f"{tensor_name}="
    facts = f"shape={tuple(tensor.shape)}, dtype={tensor.dtype}"
    _probe([tensor], lambda copies: print(f"{label}{copies[0]!s}, {facts}", flush=True))


def _file(save_path: str | None, device: torch.device, overwrite: bool) -> Path:
    if save_path is None:
        save_path = f"tensor_{datetime.datetime.now():%Y%m%d_%H%M%S_%f}"
    path = Path(save_path).absolute()
    if path.is_dir() or not path.parent.is_dir():
        raise ValueError(f"save_path must name a file in a folder that exists: {save_path!r}")
    stem = path.stem if device.index is None else f"{path.stem}_device_{device.index}"
    path = path.with_name(stem + (path.suffix or ".pt"))
    return path if overwrite else path.with_stem(f"{stem}_{next(_file_numbers[path])}")


def _save(
    saved: torch.Tensor | list[torch.Tensor],
    *,
    save_path: str | None = None,
    overwrite: bool = False,
) -> None:
    tensors = saved if isinstance(saved, list) else [saved]
    if len({tensor.device for tensor in tensors}) != 1:
        raise ValueError("Expected one or more tensors, all on the same device.")
    file = _file(save_path, tensors[0].device, overwrite)
    _SAVED.check(file)

    def write(copies: list[torch.Tensor]) -> None:
        content = io.BytesIO()
        torch.save(copies if tensors is saved else copies[0], content)
        _files.write(file, content.getvalue())

    _probe(tensors, write)


def register() -> None:
    saving = "*, str? save_path=None, bool overwrite=False) -> ()"
    kernels: dict[str, Callable[..., None]] = {
        "print_npugraph_tensor(Tensor input, *, str? tensor_name=None) -> ()": _print,
        f"save_npugraph_tensor(Tensor input, {saving}": _save,
        f"save_npugraph_tensor.tensor_list(Tensor[] input, {saving}": _save,
    }
    for schema, kernel in kernels.items():
        overload = schema.partition("(")[0]
        internals.define_new(_library, schema)
        _library.impl(overload, kernel, "CompositeExplicitAutograd")
        _library.impl(overload, lambda *arguments, **options: None, "Meta")
    # A lookup fixes an operator's overloads, so it follows all the definitions.
    for schema in kernels:
        name, _, variant = schema.partition("(")[0].partition(".")
        # Otherwise tracing would drop the operator, which has no result.
        torch.fx.node.has_side_effect(getattr(getattr(torch.ops.npu, name), variant or "default"))
