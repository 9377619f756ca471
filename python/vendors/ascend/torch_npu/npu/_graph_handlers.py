"""Says which operators a graph can update, and lets programs add others."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, TypeVar


class NpuGraphOpHandler:
    """How `auto_dispatch_capture` captures an operator, and how `NPUGraph.update` changes it."""

    # For an overload's name, this lists the ("arg", index, key) or ("kwarg", name, key) that get
    # the value of `key` in an update.
    UPDATE_SPECS: ClassVar[dict[str, list[tuple[str, Any, str]]]] = {}

    @classmethod
    def prepare_capture(cls, func: Any, args: Any, kwargs: Any) -> tuple[Any, Any, Any]:
        """Returns the call to capture in place of the program's."""
        return func, args, kwargs

    @classmethod
    def postprocess_result(cls, result: Any, kwargs: Any) -> Any:
        """Returns what the program gets from the captured call."""
        return result

    @classmethod
    def get_update_specs(cls, op_name: str) -> list[tuple[str, Any, str]]:
        return cls.UPDATE_SPECS.get(op_name, [])

    @classmethod
    def update_args(cls, dispatch_record: Any, update_input: Mapping[str, Any]) -> None:
        """Changes the record's `args` and `kwargs`, with which the operator is called again."""
        for kind, place, key in cls.get_update_specs(dispatch_record.op_cache_entry.__name__):
            if key in update_input and kind == "kwarg":
                dispatch_record.kwargs[place] = update_input[key]
            elif key in update_input and place < len(dispatch_record.args):
                dispatch_record.args[place] = update_input[key]

    @classmethod
    def record_wrap_kwarg(cls, key: str, value: Any, tensor_param_names: Sequence[str]) -> Any:
        """Returns what the record keeps of a keyword argument. The program may reuse a list."""
        return list(value) if isinstance(value, list) else value


class _ByName(NpuGraphOpHandler):
    """Lets an update change any argument of the vendor's attention."""

    @classmethod
    def update_args(cls, dispatch_record: Any, update_input: Mapping[str, Any]) -> None:
        # As on the card, unknown keys are skipped, since they may be for another operator of the
        # graph.
        for index, argument in enumerate(dispatch_record.op_cache_entry._schema.arguments):
            if argument.name in update_input and index < len(dispatch_record.args):
                dispatch_record.args[index] = update_input[argument.name]
            elif argument.name in update_input:
                dispatch_record.kwargs[argument.name] = update_input[argument.name]


_Handler = TypeVar("_Handler", bound=type[NpuGraphOpHandler])
_ATTENTION = (
    "npu::npu_fused_infer_attention_score",
    "npu::npu_fused_infer_attention_score_v2",
    "atb::_npu_paged_attention",
    "atb::npu_multi_head_latent_attention",
)
_registered: dict[str, type[NpuGraphOpHandler]] = {}


def register_npu_graph_handler(op_names: str | Sequence[str]) -> Callable[[_Handler], _Handler]:
    """Makes a class the handler of overloads such as "my_op.default"."""

    def register(handler: _Handler) -> _Handler:
        names = [op_names] if isinstance(op_names, str) else op_names
        _registered.update(dict.fromkeys(names, handler))
        return handler

    return register


def handler_for(func: Any, args: Any, kwargs: Any) -> type[NpuGraphOpHandler] | None:
    handler = _registered.get(func.__name__, _ByName if func._schema.name in _ATTENTION else None)
    takes = getattr(handler, "should_handle", None)
    return None if takes and not takes(func, args, kwargs) else handler
