"""Corrects AOTAutograd's handling of streams, which fails on graphs that have a backward pass."""

import contextlib
from collections.abc import Iterator
from typing import Any

from cardless._torch import compiler_patches
from cardless._torch.compiler_internals import is_tangent


def _without_tangents(collect: Any) -> Any:
    def awaited_inputs(graph: Any) -> dict[Any, list[Any]]:
        return {
            wait: [node for node in nodes if not is_tangent(node)]
            for wait, nodes in collect(graph).items()
        }

    return awaited_inputs


@contextlib.contextmanager
def patched() -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for patch, wrapper in (
            (compiler_patches.WAIT_DEPENDENCIES, _without_tangents),
            (compiler_patches.ROOFLINE_ESTIMATE, lambda estimate: lambda node: 1.0),
        ):
            if patch.exists():  # Not every release of PyTorch has both functions.
                stack.enter_context(patch.temporarily(wrapper))
        yield
