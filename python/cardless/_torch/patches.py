"""Changes names of PyTorch, and records each change with its reason for `cardless info`.

`patch`, `wrap` and `add` act at once. A change that has to wait, until the device starts or a
module is imported, is declared in advance with `declare`, so that it is listed from the start.
Write the patched name as a string literal, so that a search for it finds the patch.
"""

import contextlib
import importlib.util
import sys
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any, NamedTuple

from cardless._torch import import_hook

# Takes the present value of a name, and returns its replacement.
Wrapper = Callable[[Any], Any]


def _resolve(dotted: str) -> object:
    """Does what `pkgutil.resolve_name` does, whose first call compiles a slow pattern."""
    parent, _, name = dotted.rpartition(".")
    if parent and dotted not in sys.modules:
        owner = _resolve(parent)
        if not (hasattr(owner, "__path__") and importlib.util.find_spec(dotted)):
            return getattr(owner, name)
    return importlib.import_module(dotted)


class Patch(NamedTuple):
    """One change to PyTorch. The methods apply a change that was declared in advance."""

    target: str  # A dotted name, such as "torch.nn.modules.module.Module.to".
    why: str
    when: str = ""  # Empty for a change that was made as it was recorded.

    def _place(self) -> tuple[object, str]:
        owner, _, name = self.target.rpartition(".")
        return _resolve(owner), name

    def exists(self) -> bool:
        """Returns whether this release of PyTorch has the target."""
        try:
            return hasattr(*self._place())
        except AttributeError:  # Its module is missing too.
            return False

    def get(self) -> Any:
        """Returns the target, for a change that is made inside it, such as an entry in a table."""
        return _existing(*self._place(), self.why)

    def wrap(self, wrapper: Wrapper) -> None:
        """Replaces the target by `wrapper(target)`."""
        owner, name = self._place()
        setattr(owner, name, wrapper(_existing(owner, name, self.why)))

    @contextlib.contextmanager
    def temporarily(self, wrapper: Wrapper) -> Iterator[None]:
        """Replaces the target by `wrapper(target)` until the block ends."""
        owner, name = self._place()
        original = _existing(owner, name, self.why)
        setattr(owner, name, wrapper(original))
        try:
            yield
        finally:
            setattr(owner, name, original)


# The keys serve as an ordered set.
_recorded: dict[Patch, None] = {}


def recorded() -> list[Patch]:
    """Returns every change that has been made or declared, oldest first."""
    return list(_recorded)


def _dotted(owner: object, name: str) -> str:
    if isinstance(owner, ModuleType):
        return f"{owner.__name__}.{name}"
    cls = owner if isinstance(owner, type) else type(owner)
    return f"{cls.__module__}.{cls.__qualname__}.{name}"


def _existing(owner: object, name: str, why: str) -> Any:
    try:
        return getattr(owner, name)
    except AttributeError:
        raise AttributeError(
            f"cardless has to patch {_dotted(owner, name)}, but this PyTorch has no such name. "
            f"The reason for the patch: {why}"
        ) from None


def declare(target: str, why: str, when: str = "") -> Patch:
    """Records a change to the dotted name `target`. Nothing is imported or changed yet."""
    declared = Patch(target, why, when)
    _recorded[declared] = None
    return declared


def add(owner: object, name: str, value: object, why: str) -> None:
    """Sets a name that PyTorch lacks, or that only some of its builds have."""
    setattr(owner, name, value)
    declare(_dotted(owner, name), why)


def patch(owner: object, name: str, replacement: object, why: str) -> None:
    """Replaces a name of a module or a class. Raises AttributeError if there is no such name."""
    _existing(owner, name, why)
    add(owner, name, replacement, why)


def wrap(owner: object, name: str, wrapper: Wrapper, why: str) -> None:
    """Patches a name with `wrapper(original)`, for a replacement that calls the original."""
    add(owner, name, wrapper(_existing(owner, name, why)), why)


def table(owner: object, name: str, why: str) -> Any:
    """Returns a list or dictionary of PyTorch's that the caller is about to change."""
    found = _existing(owner, name, why)
    declare(_dotted(owner, name), why)
    return found


def alias_module(name: str, module: ModuleType, why: str) -> None:
    """Makes `import NAME` return `module`."""
    sys.modules[name] = module
    declare(name, why)


def on_import(module: str, path: str, apply: Callable[[Patch], None], why: str) -> None:
    """Declares a change to `module.path`, and calls `apply` once that module has been imported.

    Importing the module here instead would slow down every `import torch`.
    """
    declared = declare(f"{module}.{path}", why, "when its module is imported")
    import_hook.after_import(module, lambda _: apply(declared))


def wrap_on_import(module: str, path: str, wrapper: Wrapper, why: str) -> None:
    """Calls `wrap` on `module.path` once that module has been imported."""
    on_import(module, path, lambda declared: declared.wrap(wrapper), why)


def add_on_import(module: str, path: str, value: object, why: str) -> None:
    """Calls `add` on `module.path` once that module has been imported."""
    on_import(module, path, lambda declared: setattr(*declared._place(), value), why)
