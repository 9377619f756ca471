"""FSDP's ShardedGradScaler, which both vendors replace with one for their device.

PyTorch's own is for CUDA by default, and switches itself off on a machine that has none.
"""

import functools
from typing import Any

import torch

from cardless._api import devices
from cardless._checks import rules
from cardless._torch import patches

_MODULE = "torch.distributed.fsdp.sharded_grad_scaler"


def _waiting_for_copies(get: Any) -> Any:
    def get_when_copied(self: Any, device: torch.device) -> Any:
        if device.type == "cpu" and device not in self._per_device_tensors:
            self._per_device_tensors[device] = self.master.to(device, copy=True)
        return get(self, device)

    return get_when_copied


def _defaulting_to_card(initialize: Any, starts_with_device: bool) -> Any:
    @functools.wraps(initialize)
    def on_card(self: Any, *arguments: Any, **options: Any) -> None:
        if arguments and (starts_with_device or isinstance(arguments[0], str)):
            device, arguments = arguments[0], arguments[1:]
        else:
            device = options.pop("device", "cuda")
        if device == "cuda" and devices.is_available():
            device = devices.device_type()
        initialize(self, device, *arguments, **options)

    return on_card


def _following_the_loss(start: Any) -> Any:
    def start_where_the_loss_is(self: Any, device: torch.device) -> None:
        self._device = device.type if self._device == devices.device_type() else self._device
        start(self, device)

    return start_where_the_loss_is


def install(*, starts_with_device: bool) -> None:
    """`starts_with_device` says whether the vendor's class has `device` as its first parameter."""
    patches.wrap_on_import(
        _MODULE,
        "_GeneralMultiDeviceReplicator.get",
        _waiting_for_copies,
        "With offloaded gradients, PyTorch reads the scale and the overflow flag on the host "
        "before their non-blocking copies have arrived.",
    )
    patches.wrap_on_import(
        _MODULE,
        "ShardedGradScaler.__init__",
        functools.partial(_defaulting_to_card, starts_with_device=starts_with_device),
        "The vendors' ShardedGradScaler is for the card. PyTorch's switches off without CUDA.",
    )
    patches.wrap_on_import(
        _MODULE,
        "ShardedGradScaler._lazy_init_scale_growth_tracker",
        _following_the_loss,
        "Ranks share their overflow flags on the scaler's device, and a program that computes on "
        "the CPU must not need the card for that.",
    )
    patches.wrap_on_import(
        _MODULE,
        "ShardedGradScaler.unscale_",
        rules.lifted(),
        "It inverts the scale in float64, a finding that the program could do nothing about.",
    )
