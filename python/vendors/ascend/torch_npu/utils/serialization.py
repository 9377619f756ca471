"""Saves a checkpoint while the program goes on."""

import io
import os
import pickle
import threading
from typing import IO, Any

import torch
from torch.serialization import DEFAULT_PROTOCOL, load

from cardless import _C, _files

__all__ = ["load", "save_async"]

_last_writer: threading.Thread | None = None


def save_async(
    obj: object,
    f: str | os.PathLike[str] | IO[bytes],
    pickle_module: Any = pickle,
    pickle_protocol: int = DEFAULT_PROTOCOL,
    _use_new_zipfile_serialization: bool = True,
    _disable_byteorder_record: bool = False,
    model: torch.nn.Module | None = None,
) -> None:
    """Works as `torch.save`, but writes the file on a thread that ends before the process does.

    On the card, `model` makes the next backward pass wait until the values have been read. Here
    they are read before the call returns, so no later step can change them.
    """
    global _last_writer
    if not _use_new_zipfile_serialization:
        raise RuntimeError("save_async needs `_use_new_zipfile_serialization` to be True.")
    if isinstance(f, str | os.PathLike):
        _files.check_writable(f)
    content = io.BytesIO()
    _C.call_unseen(
        lambda: torch.save(
            obj, content, pickle_module, pickle_protocol, True, _disable_byteorder_record
        )
    )
    earlier = _last_writer

    def write() -> None:
        if earlier:
            earlier.join()  # Otherwise an older checkpoint could replace this one.
        if isinstance(f, str | os.PathLike):
            _files.write(f, content.getvalue())
        else:
            f.write(content.getvalue())

    _last_writer = threading.Thread(target=write, daemon=False)
    _last_writer.start()
