"""The API that only a simulator has. Programs reach the card through the vendor's package.

Importing this package loads neither PyTorch nor the extension. The command line therefore starts at
once, and works even where the two do not fit together.
"""

import importlib as _importlib
import os as _os
import sys as _sys
import types as _types
import typing as _typing
from warnings import warn as _warn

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
    """A file could not be loaded as a plugin. The failed attempt has changed nothing."""


class PluginWarning(UserWarning):
    """A file or a folder on CARDLESS_PLUGIN_PATH was skipped."""


class Stats(_typing.TypedDict):
    """Counts of calls, by the code that ran and by operator.

    Transfers and views are not counted.
    """

    jit: dict[str, int]
    precompiled: dict[str, int]
    fallback: dict[str, int]
    jit_compiles: int
    syncs: int


def stats() -> Stats:
    """Returns the counts since the process began, or since `reset_stats()`."""
    from cardless import _C

    return _C.stats()


def reset_stats() -> None:
    """Sets every count to zero. Kernels that were compiled stay cached."""
    from cardless import _C

    _C.reset_stats()


def set_compile_mode(jit_compile: bool = False) -> None:
    """Chooses between generated and precompiled kernels for later calls."""
    from cardless import _C

    if _C.is_started():
        _C.synchronize(_C.current_device())
    if jit_compile and not (chip := _C.settings().chip).family.has_jit:
        _warn(f"{chip.name} supports only jit_compile=False.", stacklevel=2)
    _C.set_jit(bool(jit_compile))


def findings() -> list[Finding]:
    """Returns what the rules and the sanitizer have found in this process, oldest first."""
    if hazards := _sys.modules.get("cardless._checks.hazards"):
        hazards.deliver()
    return _recording.recorded()


def load_plugin(path: str | _os.PathLike[str]) -> None:
    """Adds a plugin's operators under `torch.ops`, or replaces the built-in ones.

    Loading a file again after it was rebuilt replaces its earlier version.
    """
    from cardless import _loading

    _loading.require_backend()
    from cardless import _plugins, _tracing

    _plugins.load(path)
    _tracing.refresh()


def __getattr__(name: str) -> _types.ModuleType:
    """Imports the submodules that need PyTorch.

    The extension `_C` is taken from the folder for PyTorch's release, since another could crash.
    """
    if name not in ("_C", "debug"):
        raise AttributeError(f"module 'cardless' has no attribute {name!r}")
    import torch  # noqa: F401  The extension needs its libraries.

    from cardless._torch import version

    if (folder := version.core_folder()) not in __path__:
        __path__.append(folder)
    return _importlib.import_module(f"cardless.{name}")
