"""What only a simulator has. Programs reach the card itself through the vendor's package.

Importing this loads neither PyTorch nor the extension, so that the command line
starts at once, and works where they do not fit together.
"""

import importlib as _importlib
import os as _os
import sys as _sys
import types as _types
import typing as _typing
import warnings as _warnings

from cardless._checks import recording as _recording
from cardless._checks.findings import Finding

__version__ = "0.1.0"
__all__ = [
    "Finding",
    "PluginError",
    "PluginWarning",
    "Stats",
    "findings",
    "load_plugin",
    "reset_stats",
    "set_compile_mode",
    "stats",
]


class PluginError(RuntimeError):
    """A file could not be loaded as a plugin, and has changed nothing."""


class PluginWarning(UserWarning):
    """Something on CARDLESS_PLUGIN_PATH was skipped."""


class Stats(_typing.TypedDict):
    """Calls by op name and by the code that ran. Transfers and views count in none."""

    jit: dict[str, int]
    precompiled: dict[str, int]
    fallback: dict[str, int]
    jit_compiles: int
    syncs: int


def stats() -> Stats:
    """Counts since the process began, or since `reset_stats()`."""
    from cardless import _C

    return _C.stats()


def reset_stats() -> None:
    """Sets every count to zero. Code that was compiled stays."""
    from cardless import _C

    _C.reset_stats()


def set_compile_mode(jit_compile: bool = False) -> None:
    """Chooses between generated and precompiled kernels for later calls."""
    from cardless import _C

    if _C.is_started():
        _C.synchronize(_C.current_device())
    if jit_compile and not (chip := _C.settings().chip).family.has_jit:
        _warnings.warn(f"{chip.name} supports only jit_compile=False.", stacklevel=2)
    _C.set_jit(bool(jit_compile))


def findings() -> list[Finding]:
    """What the rules and the sanitizer have found in this process, oldest first."""
    if hazards := _sys.modules.get("cardless._checks.hazards"):
        hazards.deliver()
    return _recording.recorded()


def load_plugin(path: str | _os.PathLike[str]) -> None:
    """Adds a plugin's operators under `torch.ops`, or replaces the built-in ones.

    A file that was built again since it was last loaded replaces itself.
    """
    from cardless import _loading

    _loading.require_backend()
    from cardless import _plugins, _tracing

    _plugins.load(path)
    _tracing.refresh()


def __getattr__(name: str) -> _types.ModuleType:
    """These need PyTorch, which is loaded and checked first: the wrong one may crash the import."""
    if name not in ("_C", "debug"):
        raise AttributeError(f"module 'cardless' has no attribute {name!r}")
    from cardless._torch import version

    version.check_torch()
    return _importlib.import_module(f"cardless.{name}")
