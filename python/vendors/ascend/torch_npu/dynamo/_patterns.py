"""The replacements that programs register for parts of their graphs."""

from collections.abc import Callable
from typing import Any

from torch.fx import GraphModule

from cardless._torch.compiler_internals import pattern_matcher

_registered = pattern_matcher.PatternMatcherPass()


def register_replacement(
    search_fn: Callable[..., Any],
    replace_fn: Callable[..., Any],
    example_inputs: list[Any] | tuple[Any, ...],
    trace_fn: Any = pattern_matcher.fwd_only,
    extra_check: Callable[[Any], bool] = lambda match: True,
    search_fn_pattern: Any = None,
    scalar_workaround: dict[str, float] | None = None,
    skip_duplicates: bool = False,
) -> None:
    """Has later graphs call `replace_fn` wherever they compute what `search_fn` does."""
    pattern_matcher.register_replacement(
        search_fn,
        replace_fn,
        example_inputs,
        trace_fn,
        _registered,
        extra_check,
        scalar_workaround,
        search_fn_pattern=search_fn_pattern,
        skip_duplicates=skip_duplicates,
    )


def apply(graph: GraphModule) -> None:
    if _registered.apply(graph):
        pattern_matcher.stable_topological_sort(graph.graph)
