"""Turns the dumping of operators' tensors on and off."""

import contextlib
import os

from cardless._api import devices

# It holds the dump that is under way, and is None outside init_dump and finalize_dump.
_session: contextlib.ExitStack | None = None


def _started(caller: str) -> contextlib.ExitStack:
    if _session is None:
        raise RuntimeError(f"{caller} needs init_dump to be called first.")
    return _session


def init_dump() -> None:
    global _session
    if _session is not None:
        raise RuntimeError("init_dump was called already. Call finalize_dump first.")
    devices.init()
    _session = contextlib.ExitStack()


def set_dump(cfg_file: str | os.PathLike[str]) -> None:
    """Dumps the operators of this thread and of its backward passes, as the JSON file asks."""
    from torch_npu._dump_mode import Dumping  # It would slow down every `import torch`.

    session = _started("set_dump")
    dumping = Dumping(cfg_file)
    session.close()
    session.enter_context(dumping)


def finalize_dump() -> None:
    global _session
    _started("finalize_dump").close()
    _session = None
