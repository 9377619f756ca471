"""Chooses a network interface by a vendor's variable, such as HCCL_SOCKET_IFNAME."""

import os
import socket


def named_by(variable: str) -> dict[str, str]:
    """Returns the interface that `variable` selects, as keyword arguments for a Backend.

    The variable lists prefixes of names, or whole names after `=`. A leading `^` excludes them.
    """
    if not (pattern := os.environ.get(variable, "").strip()):
        return {}
    words = tuple(word.strip() for word in pattern.lstrip("^=").split(",") if word.strip())
    names = sorted((name for _, name in socket.if_nameindex()), key=lambda name: name == "lo")
    for name in names:
        matches = name in words if "=" in pattern[:2] else name.startswith(words)
        if matches != pattern.startswith("^"):
            return {"interface": name}
    raise RuntimeError(f"{variable}={pattern!r} matches none of the interfaces {names}.")
