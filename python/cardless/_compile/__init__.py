"""Supports `torch.compile`. Dynamo and the other modules here are imported at its first call."""

import functools
from typing import Any

import torch

from cardless._torch import patches


@functools.cache
def prepare() -> None:
    """Registers the device with PyTorch's tracers, for any compile backend."""
    from cardless._compile import attention, device_calls, random_states

    attention.keep_fused()
    device_calls.make_traceable()
    random_states.register()


def _preparing(initialize: Any) -> Any:
    @functools.wraps(initialize)
    def prepared(*arguments: Any, **options: Any) -> None:
        prepare()
        initialize(*arguments, **options)

    return prepared


def _routing(inductor: Any) -> Any:
    def route(self: Any, graph: torch.fx.GraphModule, inputs: list[Any], **options: Any) -> Any:
        from cardless._compile import backend

        if backend.uses_device(graph):
            return backend.compile_graph(
                graph, inputs, captures=bool(self.config.get("triton.cudagraphs"))
            )
        return inductor(self, graph, inputs, **options)

    return route


def install() -> None:
    why = "Inductor does not know the device, so graphs that use it go to cardless's backend."
    patches.wrap(torch._TorchCompileInductorWrapper, "__call__", _routing, why)
    why = "Dynamo learns of the device at the first torch.compile, since importing it is slow."
    patches.wrap(torch._TorchCompileInductorWrapper, "__init__", _preparing, why)
    patches.wrap(torch._TorchCompileWrapper, "__init__", _preparing, why)
