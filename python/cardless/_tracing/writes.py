"""Lets tracers functionalize the plugins' operators that write to their arguments.

PyTorch handles an operator whose schema shows all its writes and which returns no argument. Each
other writing operator gets a twin of that kind, and tracing calls the twin.
"""

import functools
import os
import re
import threading
from collections.abc import Callable
from typing import Any

import torch

from cardless import _C
from cardless._torch import internals, patches
from cardless._torch.internals import FunctionalTensorMode, OpOverload
from cardless._tracing import operators

_library = torch.library.Library("cardless_traced", "DEF")
_twins: dict[str, str] = {}  # This maps an operator's name to its twin's.
_may_lack_twins = True
_lock = threading.RLock()  # It guards changes to the two above.
os.register_at_fork(
    before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
)


def _overload(name: str) -> OpOverload:
    namespace, short, overload = re.split(r"::|\.", f"{name}.default")[:3]
    found: OpOverload = getattr(getattr(getattr(torch.ops, namespace), short), overload)
    return found


def _define_twin(name: str, form: _C.Form) -> str:
    schema = internals.get_schema(*name.partition(".")[::2])
    parameters = str(schema).removeprefix(name).rpartition(" -> ")[0]
    for index in form.hidden_writes:
        written = rf"\bTensor(\?? {schema.arguments[index].name})\b"
        parameters = re.sub(written, rf"Tensor(w{index}!)\1", parameters)
    new = [i for i, destination in enumerate(form.destinations) if destination is None]
    returns = ", ".join(str(schema.returns[i].type) for i in new)
    twin = re.sub(r"::|\.", "_", name)
    _library.define(f"{twin}{parameters} -> ({returns})")

    def call(*args: Any, **kwargs: Any) -> Any:
        results = _overload(name)(*args, **kwargs)
        return operators.as_returned(
            [results[i] if isinstance(results, tuple) else results for i in new]
        )

    _library.impl(twin, call, "CompositeExplicitAutograd")
    _library._register_fake(twin, call)
    return twin


def _define_twins() -> None:
    """Defines the twins that are lacking. That is too slow to do at `import torch`."""
    global _may_lack_twins
    with _lock:
        if not _may_lack_twins:
            return
        _may_lack_twins = False  # Defining an operator looks it up, which leads here again.
        try:
            for name in _C.writing_forms():
                form = _C.find_form(name)
                if name in _twins or form is None:
                    continue
                if form.hidden_writes or operators.is_defined_by_plugin(name):
                    _twins[name] = _define_twin(name, form)
        except BaseException:
            _may_lack_twins = True
            raise


def note_new_plugins() -> None:
    global _may_lack_twins
    with _lock:
        _may_lack_twins = True


def _defining_twins_first(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def define_and_call(*args: Any, **kwargs: Any) -> Any:
        _define_twins()
        return function(*args, **kwargs)

    return define_and_call


class _Namespace(internals.OpNamespace):
    __module__ = "torch._ops"  # Its operators inherit this, and FX graphs refer to them by it.
    __getattr__ = _defining_twins_first(internals.OpNamespace.__getattr__)


def _with_twins(dispatch: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(dispatch)
    def functionalize(mode: Any, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        _define_twins()
        twin = _twins.get(op.name()) if isinstance(op, OpOverload) else None
        if twin is None:
            return dispatch(mode, op, types, args, kwargs)
        made = dispatch(mode, _overload(f"cardless_traced::{twin}"), types, args, kwargs)
        if made is NotImplemented:
            return made
        new = iter(made if isinstance(made, tuple | list) else [made])
        aliased = operators.aliased(op, operators.by_name(op, args, kwargs or {}))
        return operators.as_returned([next(new) if given is None else given for given in aliased])

    return functionalize


def install() -> None:
    why = "Functionalization loses the writes that an operator's schema does not show."
    patches.wrap(FunctionalTensorMode, "__torch_dispatch__", _with_twins, why)
    why = "A saved program may name the twins, which are defined when they are first needed."
    patches.patch(torch.ops.cardless_traced, "__class__", _Namespace, why)
    patches.wrap(torch._C, "import_ir_module", _defining_twins_first, why)
    patches.wrap(torch._C, "import_ir_module_from_buffer", _defining_twins_first, why)
