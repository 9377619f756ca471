"""Makes the version in a vendor's metadata follow the installed PyTorch.

The installed METADATA file cannot hold that version, since PyTorch may be upgraded later. It has
the placeholder `0+cardless.VENDOR`, which is replaced here whenever a library reads the file.
A finder of distributions would not do: `pkg_resources` consults none, and pip uses that library
under Python 3.10.
"""

import functools
import importlib
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

import _cardless_site


def _with_version(text: str) -> str:
    for vendor in _cardless_site.PACKAGES:
        placeholder = f"\nVersion: 0+cardless.{vendor}\n"
        if placeholder in text:
            try:
                version = importlib.import_module(f"_cardless_{vendor}.releases").reported_version()
            except ImportError:  # PyTorch is absent, as it is while pip replaces it.
                return text
            return text.replace(placeholder, f"\nVersion: {version}\n")
    return text


def patch(module: ModuleType) -> None:
    """Wraps the method with which one of `_cardless_site.METADATA_READERS` reads a file."""
    class_name, method = _cardless_site.METADATA_READERS[module.__name__]
    owner = getattr(module, class_name, None)
    original = getattr(owner, method, None)
    if original is None:  # A library that has changed must still import. It sees the placeholder.
        return

    @functools.wraps(original)
    def read(*arguments: Any, **keywords: Any) -> Any:
        text = original(*arguments, **keywords)
        return _with_version(text) if isinstance(text, str) else text

    setattr(owner, method, read)


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        patch(module)


def find_reader(name: str, path: Sequence[str] | None) -> ModuleSpec | None:
    """Returns a spec that patches the module `name` as soon as it has run."""
    spec = PathFinder.find_spec(name, path)
    if spec is None or not isinstance(spec.loader, SourceFileLoader):
        return None
    spec.loader = _Loader(name, spec.loader.path)
    return spec
