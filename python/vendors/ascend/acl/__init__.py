"""pyACL, the Python interface of CANN: its calls for devices, streams and memory.

Importing it does not import PyTorch, since schedulers such as Ray import it only to count cards.
"""

from typing import Any

from acl import rt

__all__ = ["finalize", "get_soc_name", "init", "rt"]


def init(config_path: str = "") -> int:
    if config_path:
        raise NotImplementedError("cardless reads no configuration file for acl.init.")
    return rt.SUCCESS


def finalize() -> int:
    return rt.SUCCESS


def get_soc_name() -> str:
    return str(rt._npu().get_device_name())


def __getattr__(name: str) -> Any:
    raise AttributeError(
        f"acl.{name} is not available in cardless, which has only the calls for devices, streams "
        "and memory."
    )
