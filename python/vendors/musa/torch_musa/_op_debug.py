"""Starts the log of operators, if TORCH_MUSA_OP_DEBUG asks for it."""

import atexit
import os


def start_if_asked() -> None:
    if os.environ.get("TORCH_MUSA_OP_DEBUG", "").strip().lower() in ("", "0", "off", "false"):
        return
    from torch_musa._op_log import OpLog

    mode = OpLog()
    mode.__enter__()
    atexit.register(mode.stop)
