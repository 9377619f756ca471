"""Writes the tensors of each operator on the card to files, for `torch.npu.set_dump`."""

import csv
import io
import itertools
import json
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch

from cardless import _files
from cardless._api import streams
from cardless._torch.internals import OpOverload, tree_leaves
from cardless.debug import _operators
from cardless.debug._calls import ObservedCall, joined
from cardless.debug._modes import PlainTensorMode
from cardless.debug._snapshots import privately, snapshots_in

_CHOICES = {
    "dump_mode": ("output", "input", "all"),  # The first of each is its default.
    "dump_data": ("tensor", "stats"),
    "dump_op_switch": ("off", "on"),
    "dump_level": ("all", "op", "kernel"),  # Here each operator is one kernel.
}
_COLUMNS = [
    *("Op Type", "Op Name", "Task ID", "Stream ID", "Timestamp", "Input/Output", "Slot"),
    *("Data Size", "Data Type", "Shape", "Max Value", "Min Value", "Avg Value", "Count"),
    *("Nan Count", "Negative Inf Count", "Positive Inf Count"),
]


def _read_config(file: str | os.PathLike[str]) -> dict[str, Any]:
    try:
        config = dict(json.loads(Path(file).read_bytes())["dump"])
        config["layers"] = {
            layer.strip().lower()
            for model in config.pop("dump_list", [])
            for layer in model.get("layer", [])
        }
        config["dump_path"] = Path(config["dump_path"].strip()).absolute()
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise RuntimeError(
            f'{file} has to be JSON such as {{"dump": {{"dump_path": "out", "dump_op_switch": '
            f'"on"}}}}, but reading it gave {error!r}.'
        ) from None
    if unknown := config.keys() - {"layers", "dump_path", *_CHOICES}:
        raise NotImplementedError(f"cardless does not implement {sorted(unknown)}, in {file}.")
    for key, choices in _CHOICES.items():
        config[key] = str(config.get(key, choices[0])).strip().lower()
        if config[key] not in choices:
            raise RuntimeError(f"`{key}` in {file} is {config[key]!r}, but may be {choices}.")
    if config["dump_op_switch"] == "off":
        raise RuntimeError(f'{file} needs "dump_op_switch": "on", or else nothing is dumped.')
    return config


def _array(values: torch.Tensor) -> Any:
    """Widens the float dtypes that NumPy lacks."""
    is_lacking = values.is_floating_point() and values.itemsize < 4 and values.dtype != torch.half
    return (values.float() if is_lacking else values).numpy(force=True)


def _statistics(values: torch.Tensor) -> list[object]:
    numbers = (values.abs() if values.is_complex() else values).double()
    extremes = [numbers.max(), numbers.min(), numbers.mean()] if numbers.numel() else []
    counts = [numbers.isnan().sum(), numbers.isneginf().sum(), numbers.isposinf().sum()]
    return [
        values.nbytes,
        str(values.dtype).removeprefix("torch."),
        "x".join(map(str, values.shape)),
        *([each.item() for each in extremes] if extremes else ("", "", "")),
        values.numel(),
        *(each.item() for each in counts),
    ]


def _line(row: list[Any]) -> str:
    text = io.StringIO()
    csv.writer(text).writerow(row)
    return text.getvalue()


class Dumping(PlainTensorMode):
    def __init__(self, file: str | os.PathLike[str]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._config = _read_config(file)
        self._folder = self._config["dump_path"] / time.strftime("%Y%m%d%H%M%S")
        self._folder.mkdir(parents=True, exist_ok=True)
        self._tasks = itertools.count()

    def _dispatch(self, op: OpOverload, args: Any, kwargs: dict[str, Any]) -> Any:
        name, layers = op.overloadpacket.__name__, self._config["layers"]
        tensors = (x for x in tree_leaves((args, kwargs)) if isinstance(x, torch.Tensor))
        device = next((x.device for x in tensors if x.device.type == "npu"), None)
        if not device or not _operators.computes(op) or (layers and name.lower() not in layers):
            return op(*args, **kwargs)
        call = ObservedCall(op, joined(args, kwargs))
        result = call.run()
        stream = streams.current_stream(device).stream_id
        task = [op.namespace, name, next(self._tasks), stream, time.time_ns() // 1000]
        with privately():
            for side, slot, values in self._tensors(call):
                self._write(self._folder / str(device.index), [*task, side, slot], values)
        return result

    def _tensors(self, call: ObservedCall) -> Iterator[tuple[str, int, torch.Tensor]]:
        for side in ("input", "output"):
            if self._config["dump_mode"] in (side, "all"):
                for slot, seen in enumerate(snapshots_in(getattr(call, f"{side}s"))):
                    if seen.values is not None and seen.stride is not None:
                        yield side, slot, seen.values

    def _write(self, folder: Path, about: list[object], values: torch.Tensor) -> None:
        folder.mkdir(exist_ok=True)
        if self._config["dump_data"] == "stats":
            table = folder / "statistic.csv"
            header = "" if table.exists() else _line(_COLUMNS)
            _files.append_to_report(table, header + _line(about + _statistics(values)))
        else:
            content = io.BytesIO()
            np.save(content, _array(values))
            _files.write_report(folder / f"{'.'.join(map(str, about))}.npy", content.getvalue())
