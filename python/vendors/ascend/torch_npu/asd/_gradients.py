"""Passes the gradients of each training model to a detector."""

import functools
import logging
import warnings
import weakref
from typing import Any, Protocol

import torch
from torch import nn

from cardless._checks import rules

LOGGER = logging.getLogger("torch_npu.silent_check")
Weights = list[tuple[str, nn.Parameter]]


class Detector(Protocol):
    def choose(self, weights: Weights) -> Weights:
        """Returns those of a model's weights whose gradients are to be checked."""

    def check(self, name: str, gradient: torch.Tensor) -> None: ...


class _Watcher:
    def __init__(self, detector: Detector) -> None:
        self._detector = detector
        self._seen: weakref.WeakSet[nn.Module] = weakref.WeakSet()
        self._is_on = True

    def meet(self, model: nn.Module, inputs: Any) -> None:
        if torch.compiler.is_compiling() or not model.training or model in self._seen:
            return
        modules = [pair for pair in model.named_modules() if pair[1] not in self._seen]
        weights = [
            (name, weight)
            for prefix, module in modules
            if next(module.children(), None) is None
            for name, weight in module.named_parameters(prefix)
            if weight.requires_grad and not isinstance(weight, nn.UninitializedParameter)
        ]
        if not any(weight.device.type == "npu" for _, weight in weights):
            return  # The model may still be moved to the card.
        self._seen.update(module for _, module in modules)
        if self._is_on and any(weight.dtype == torch.float16 for _, weight in weights):
            self._is_on = False
            warnings.warn("A float16 weight has switched the silent check off.", stacklevel=1)
        for name, weight in self._detector.choose(weights):
            weight.register_hook(functools.partial(self._check, name))

    def _check(self, name: str, gradient: torch.Tensor) -> None:
        if self._is_on and gradient.dtype in (torch.float32, torch.bfloat16):
            # Each rank checks its own shard of a DTensor.
            local = getattr(gradient, "_local_tensor", gradient).detach()
            if local.layout == torch.strided and local.numel() > 0:
                with rules.lifted():
                    self._detector.check(name, local)


def watch(detector: Detector) -> None:
    nn.modules.module.register_module_forward_pre_hook(_Watcher(detector).meet)
