"""Records one call of an operator, with its tensors from before and after."""

import functools
from typing import Any

from torch import Tensor

from cardless._torch.internals import tree_map_only
from cardless.debug import _operators
from cardless.debug._operators import Arguments, Function
from cardless.debug._snapshots import Snapshot, privately, snapshot, snapshots_in


def joined(args: Any, kwargs: Any) -> Arguments:
    return {**dict(enumerate(args)), **(kwargs or {})}


def split(arguments: Arguments) -> tuple[tuple[Any, ...], dict[str, Any]]:
    args = tuple(value for key, value in arguments.items() if isinstance(key, int))
    return args, {key: value for key, value in arguments.items() if isinstance(key, str)}


class ObservedCall:
    """A call whose `inputs`, `outputs` and `after()` are snapshots of its tensors.

    With `values=False` the snapshots have only shapes and dtypes, and nothing is copied.
    """

    def __init__(self, function: Function, arguments: Arguments, values: bool = True) -> None:
        self.function, self.arguments = function, arguments
        self._has_values = values and _operators.computes(function)
        self.result: Any = None
        with privately():
            self.inputs: Arguments = {
                key: snapshot(value, self._has_values and _operators.reads(function, key))
                for key, value in arguments.items()
            }

    def run(self) -> Any:
        args, kwargs = split(self.arguments)
        self.result = self.function(*args, **kwargs)
        return self.result

    @functools.cached_property
    def outputs(self) -> Any:
        """Snapshots of the result or, if there is none, of the arguments that the call wrote."""
        if self.result is not None:
            return self._snapshot(self.result)
        written = [key for key in self.arguments if _operators.writes(self.function, key)]
        return [self.after(key) for key in written if snapshots_in(self.inputs[key])] or None

    def after(self, key: int | str) -> Any:
        return self._snapshot(self.arguments[key])

    def on_host(self) -> Arguments:
        """Returns new CPU copies of the inputs. A tensor that was passed twice stays one tensor."""
        by_reading = sorted(snapshots_in(self.inputs), key=lambda seen: seen.values is not None)
        best = {id(seen.tensor): seen for seen in by_reading}
        copies = {identity: seen.on_host() for identity, seen in best.items()}
        arguments: Arguments = tree_map_only(Snapshot, lambda s: copies[id(s.tensor)], self.inputs)
        return arguments

    def _snapshot(self, tree: Any) -> Any:
        may_be_pending = _operators.argument(self.function, self.arguments, "non_blocking")

        def look(tensor: Tensor) -> Snapshot:
            is_pending = may_be_pending and tensor.is_cpu and tensor.is_pinned()
            return Snapshot(tensor, self._has_values and not is_pending)

        with privately():
            return tree_map_only(Tensor, look, tree)
