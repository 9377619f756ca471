"""Loads the backend for the commands and functions that need it, or says why it is not there."""

from cardless import PluginError


def require_backend() -> None:
    """It is slow: it imports PyTorch, which loads the plugins and the vendor's rules."""
    from cardless import _C

    if not _C.served_forms():
        raise PluginError(
            "cardless is not PyTorch's backend in this process. `cardless info` says why."
        )
