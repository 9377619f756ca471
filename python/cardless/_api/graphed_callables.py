"""`make_graphed_callables`: runs forward and backward passes as replays of captured graphs."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from cardless._api import devices, pools, streams
from cardless._api.graphs import Capturing, Graph, PoolId
from cardless._torch import internals


class _Graphed:
    """A captured callable.

    A call copies its arguments into the sample tensors, replays the graph, and returns views of the
    captured results.
    """

    def __init__(self, function: Any, samples: tuple[Any, ...], allow_unused: bool) -> None:
        self.function, self._samples, self._allow_unused = function, samples, allow_unused
        self._arguments = internals.tree_leaves(samples)
        if not all(isinstance(argument, torch.Tensor) for argument in self._arguments):
            raise AssertionError("sample_args for each callable must contain only Tensors.")
        self._parameters = []
        if isinstance(function, torch.nn.Module):
            if function._backward_hooks or function._forward_hooks or function._forward_pre_hooks:
                raise AssertionError("Modules must not have hooks until they are graphed.")
            if any(buffer.requires_grad for buffer in function.buffers()):
                raise AssertionError("In a graphed module only parameters may be trainable.")
            self._parameters = list(function.parameters())
        self.forward, self.backward = Graph(), Graph()

    def run_forward(self) -> None:
        self._outputs, self._structure = internals.tree_flatten(self.function(*self._samples))
        self._cotangents = [torch.zeros_like(o) if o.requires_grad else None for o in self._outputs]

    def run_backward(self) -> None:
        inputs = [*self._arguments, *self._parameters]
        wanted = [tensor for tensor in inputs if tensor.requires_grad]
        outputs = [output for output in self._outputs if output.requires_grad]
        cotangents = [cotangent for cotangent in self._cotangents if cotangent is not None]
        found = iter(
            torch.autograd.grad(outputs, wanted, cotangents, allow_unused=self._allow_unused)
            if outputs and wanted
            else ()
        )
        self._gradients = [next(found, None) if tensor.requires_grad else None for tensor in inputs]
        # An autograd node that stayed alive would tie later backward passes to this stream.
        self._outputs = [output.detach() for output in self._outputs]

    def __call__(self, *arguments: Any) -> Any:
        leaves = internals.tree_leaves(arguments)
        given, captured = ([t.shape for t in each] for each in (leaves, self._arguments))
        if given != captured:
            raise RuntimeError(f"The graph was captured for shapes {captured}, but got {given}.")
        outputs = _Replay.apply(self, *leaves, *self._parameters)  # type: ignore[no-untyped-call]
        return internals.tree_unflatten(outputs, self._structure)


def _refill(targets: Sequence[torch.Tensor | None], sources: Sequence[torch.Tensor]) -> None:
    for target, source in zip(targets, sources, strict=False):
        if target is not None and target.data_ptr() != source.data_ptr():
            target.copy_(source)


class _Replay(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, graphed: _Graphed, *inputs: torch.Tensor) -> Any:
        context.graphed = graphed
        _refill(graphed._arguments, inputs)
        graphed.forward.replay()
        outputs = tuple(output.detach() for output in graphed._outputs)
        pairs = zip(outputs, graphed._cotangents, strict=True)
        context.mark_non_differentiable(*(output for output, given in pairs if given is None))
        return outputs

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, *cotangents: torch.Tensor) -> Any:
        graphed = context.graphed
        _refill(graphed._cotangents, cotangents)
        graphed.backward.replay()
        return None, *(None if each is None else each.detach() for each in graphed._gradients)


def _in_place_of(graphed: _Graphed) -> Callable[..., Any]:
    module = graphed.function
    if not isinstance(module, torch.nn.Module):
        return graphed
    eager, was_training = module.forward, module.training

    def forward(*arguments: Any) -> Any:
        return (graphed if module.training == was_training else eager)(*arguments)

    module.forward = forward
    return module


def make_graphed_callables(
    callables: Any,
    sample_args: tuple[Any, ...],
    num_warmup_iters: int = 3,
    allow_unused_input: bool = False,
    pool: PoolId | None = None,
) -> Any:
    """Works as `torch.cuda.make_graphed_callables`.

    A tuple of callables shares one memory pool, so they have to run in the order given.
    """
    if torch.is_autocast_enabled(devices.device_type()) and torch.is_autocast_cache_enabled():
        raise RuntimeError(
            "make_graphed_callables does not support the autocast caching. "
            "Please set `cache_enabled=False`."
        )
    is_one = not isinstance(callables, tuple)
    pairs = [(callables, sample_args)] if is_one else zip(callables, sample_args, strict=True)
    graphed = [_Graphed(function, samples, allow_unused_input) for function, samples in pairs]

    devices.synchronize()
    with streams.stream(streams.Stream()):
        for each in graphed * num_warmup_iters:
            each.run_forward()
            each.run_backward()
    pool = pool or pools.graph_pool_handle()
    for each in graphed:
        with Capturing(each.forward, pool):
            each.run_forward()
    for each in reversed(graphed):
        with Capturing(each.backward, pool):
            each.run_backward()
    results = tuple(map(_in_place_of, graphed))
    return results[0] if is_one else results
