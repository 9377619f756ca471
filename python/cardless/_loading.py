"""Loads the backend for the commands and functions that need it."""

from cardless import PluginError


def require_backend() -> None:
    """Imports PyTorch, which loads the plugins and the rules, and raises if cardless is off."""
    from cardless import _C

    if not _C.served_forms():
        raise PluginError(
            "cardless is not PyTorch's backend in this process. `cardless info` says why."
        )
