"""Operators that overwrite arguments without their schemas saying so.

Tracing would drop or reorder such a write. So it is given a twin that works on copies and returns
them, and then ordinary writes.
"""

from typing import Any

import torch
from torch._subclasses.functional_tensor import FunctionalTensorMode

_library = torch.library.Library("cardless_traced", "DEF")


def declare(name: str, written: tuple[str, ...]) -> None:
    """If the operator has results, they start with the `written` arguments, in order."""
    namespace, _, short = name.partition("::")
    op = getattr(getattr(torch.ops, namespace), short).default
    parameters = [parameter.name for parameter in op._schema.arguments]
    places = [parameters.index(argument) for argument in written]

    def on_copies(*args: Any, **kwargs: Any) -> list[torch.Tensor]:
        copied = [x.clone() if place in places else x for place, x in enumerate(args)]
        results = op(*copied, **kwargs) or ()
        return [*(copied[place] for place in places), *results[len(places) :]]

    signature = str(op._schema).removeprefix(name).rpartition(" -> ")[0]
    _library.define(f"{short}{signature} -> Tensor[]")
    _library.impl(short, on_copies, "CompositeExplicitAutograd")
    twin = getattr(torch.ops.cardless_traced, short).default
    torch.library.register_fake(twin, on_copies, lib=_library)

    def functionalize(mode: Any, _: Any, types: Any, args: Any, kwargs: Any) -> Any:
        with mode:
            results = twin(*args, **kwargs)
            for index, place in enumerate(places):
                results[index] = args[place].copy_(results[index])
        return tuple(results) if op._schema.returns else None

    torch.library.register_torch_dispatch(name, FunctionalTensorMode, functionalize)
