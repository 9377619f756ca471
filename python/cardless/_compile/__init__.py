"""`torch.compile` for the device. Only a call of it imports the other modules here, and Dynamo."""

import functools
from typing import Any

import torch


@functools.cache
def prepare() -> None:
    """Teaches PyTorch's tracers the device, whichever backend they trace for."""
    from cardless._compile import attention, device_calls, random_states

    attention.keep_fused()
    device_calls.make_traceable()
    random_states.register()


def _prepare_with(wrapper: Any) -> None:
    initialize = wrapper.__init__

    @functools.wraps(initialize)
    def prepared(*arguments: Any, **options: Any) -> None:
        prepare()
        initialize(*arguments, **options)

    wrapper.__init__ = prepared


def install() -> None:
    """Inductor does not know the device, so the default backend is given only other graphs."""
    default: Any = torch._TorchCompileInductorWrapper
    inductor = default.__call__

    def route(self: Any, graph: torch.fx.GraphModule, inputs: list[Any], **options: Any) -> Any:
        from cardless._compile import backend

        if backend.uses_device(graph):
            return backend.compile_graph(graph, inputs)
        return inductor(self, graph, inputs, **options)

    default.__call__ = route
    _prepare_with(default)
    _prepare_with(torch._TorchCompileWrapper)
