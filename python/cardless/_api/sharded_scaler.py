"""FSDP's ShardedGradScaler, which both vendors replace with one for their device.

PyTorch's own is for CUDA by default, and switches itself off on a machine that has none.
"""

import functools
from types import ModuleType
from typing import Any

import torch

from cardless._api import devices, imports
from cardless._checks import rules


def _wait_for_copies_to_host(replicator: Any) -> None:
    """With offloaded gradients, PyTorch uses the scale and the overflow flag before they arrive."""
    get = replicator.get

    def get_when_copied(self: Any, device: torch.device) -> Any:
        if device.type == "cpu" and device not in self._per_device_tensors:
            self._per_device_tensors[device] = self.master.to(device, copy=True)
        return get(self, device)

    replicator.get = get_when_copied


def _adapt(module: ModuleType, starts_with_device: bool) -> None:
    _wait_for_copies_to_host(module._GeneralMultiDeviceReplicator)
    cls = module.ShardedGradScaler
    initialize, start = cls.__init__, cls._lazy_init_scale_growth_tracker

    @functools.wraps(initialize)
    def on_card(self: Any, *arguments: Any, **options: Any) -> None:
        if arguments and (starts_with_device or isinstance(arguments[0], str)):
            device, arguments = arguments[0], arguments[1:]
        else:
            device = options.pop("device", "cuda")
        if device == "cuda" and devices.is_available():
            device = devices.device_type()
        initialize(self, device, *arguments, **options)

    def start_where_the_loss_is(self: Any, device: torch.device) -> None:
        # Ranks share their overflow flags on this device, which a CPU program must not need.
        self._device = device.type if self._device == devices.device_type() else self._device
        start(self, device)

    cls.__init__ = on_card
    cls._lazy_init_scale_growth_tracker = start_where_the_loss_is
    # It takes the scale's reciprocal in float64, which the program could do nothing about.
    cls.unscale_ = rules.lifted()(cls.unscale_)


def install(*, starts_with_device: bool) -> None:
    """`starts_with_device` says whether the vendor's class has `device` as its first parameter."""
    imports.after_import(
        "torch.distributed.fsdp.sharded_grad_scaler",
        lambda module: _adapt(module, starts_with_device),
    )
