"""The smaller changes that importing the vendor's package makes to PyTorch."""

import functools
import importlib
import sys
import warnings
from collections.abc import Callable
from types import ModuleType
from typing import Any

import torch
import torch.distributed as dist
from torch.utils import dlpack

from cardless import _C
from cardless._api import devices, imports, sharded_scaler

_CHIPS_WITHOUT_FOREACH = ("910A", "310P")
_AUTOCAST_KEY = torch._C._dispatch_key_parse("AutocastPrivateUse1")


def _choose_default_optimizer_loop() -> None:
    if _C.settings().chip.family.name in _CHIPS_WITHOUT_FOREACH:
        names = vars(sys.modules["torch.optim.optimizer"])
        others = set(names["_get_foreach_kernels_supported_devices"]()) - {"npu"}
        names["_get_foreach_kernels_supported_devices"] = functools.partial(sorted, others)


def _wait_before_workers_start(module: ModuleType) -> None:
    """The workers may read a dataset that a non-blocking copy is still writing."""
    cls = module._MultiProcessingDataLoaderIter
    start = cls.__init__

    @functools.wraps(start)
    def wait_and_start(*arguments: Any, **options: Any) -> None:
        if _C.is_started() and not _C.in_forked_child():
            devices.synchronize()
        start(*arguments, **options)

    cls.__init__ = wait_and_start


def _differentiate_all_gather(module: ModuleType) -> None:
    """PyTorch's backward pass of `_all_gather_base` refuses backends that it does not know."""
    elsewhere = module._AllGatherBase.backward

    def backward(context: Any, gradient: torch.Tensor) -> Any:
        if gradient.device.type != "npu":
            return elsewhere(context, gradient)
        ranks = dist.get_world_size(context.group)
        own = gradient.new_empty(len(gradient) // ranks, *gradient.shape[1:])
        dist.reduce_scatter(own, list(gradient.chunk(ranks)), group=context.group)
        return None, own, None

    module._AllGatherBase.backward = staticmethod(backward)


def _count_collectives_of_hccl() -> None:
    """PyTorch's process group asks only the backends that it knows."""
    group: Any = dist.ProcessGroup
    elsewhere = group._get_sequence_number_for_group

    def count(self: Any) -> Any:
        if dist.get_backend_config(self) not in ("hccl", "npu:hccl"):
            return elsewhere(self)
        return self._get_backend(torch.device("npu"))._get_sequence_number_for_group()

    group._get_sequence_number_for_group = count


def _move_sharded_tensors(module: ModuleType) -> None:
    def npu(
        self: Any,
        device: devices.DeviceLike = None,
        non_blocking: bool = False,
        memory_format: torch.memory_format = torch.preserve_format,
        process_group: dist.ProcessGroup | None = None,
    ) -> Any:
        """Moves this rank's shards to its current device."""
        current = torch.device("npu", devices.current_device())
        if devices.device_index(device) != current.index:
            raise ValueError(
                f"A ShardedTensor moves to the current device, {current}, not {device}."
            )
        return self.to(
            device=current,
            non_blocking=non_blocking,
            memory_format=memory_format,
            process_group=process_group,
        )

    module.ShardedTensor.npu = npu


def _name_device_for_dlpack() -> None:
    """`from_dlpack` asks for it first, and PyTorch names only the devices that it knows."""
    elsewhere = torch.Tensor.__dlpack_device__

    @functools.wraps(elsewhere)
    def device_of(self: torch.Tensor) -> Any:
        if self.device.type != "npu":
            return elsewhere(self)
        return dlpack.DLDeviceType.kDLExtDev, self.device.index

    tensor: Any = torch.Tensor
    tensor.__dlpack_device__ = device_of


def _allow_flex_attention(module: ModuleType) -> None:
    elsewhere = module._validate_device

    def validate(query: torch.Tensor, key: torch.Tensor, value: torch.Tensor) -> None:
        if query.device.type != "npu":
            elsewhere(query, key, value)
        elif not query.device == key.device == value.device:
            raise ValueError(
                "Expected query, key, and value to have the same device, but they are on "
                f"{query.device}, {key.device} and {value.device}."
            )

    vars(module)["_validate_device"] = validate


def _autocast_flex_attention(module: ModuleType) -> None:
    def register(op: Any, casts: int) -> None:
        def call(*arguments: Any, **options: Any) -> Any:
            modes: Any = torch.amp.autocast_mode
            cast = modes._cast(arguments[:casts], "npu", torch.get_autocast_dtype("npu"))
            with torch._C._ExcludeDispatchKeyGuard(torch._C.DispatchKeySet(_AUTOCAST_KEY)):
                return op(*cast, *arguments[casts:], **options)

        if not op.has_kernel_for_dispatch_key(_AUTOCAST_KEY):
            op.py_impl(_AUTOCAST_KEY)(call)

    register(module.flex_attention, casts=3)  # The query, the key and the value.
    register(module.flex_attention_backward, casts=0)


def _deprecated_alias(owner: ModuleType, name: str, home: str) -> None:
    def call(*arguments: Any, **options: Any) -> Any:
        warnings.warn(f"{owner.__name__}.{name} is deprecated: use {home}.{name}.", stacklevel=2)
        target: Callable[..., Any] = getattr(importlib.import_module(home), name)
        return target(*arguments, **options)

    call.__name__ = call.__qualname__ = name
    call.__module__ = owner.__name__
    setattr(owner, name, call)


def install() -> None:
    sharded_scaler.install(starts_with_device=True)
    devices.start_observers.append(_choose_default_optimizer_loop)
    imports.after_import("torch.utils.data.dataloader", _wait_before_workers_start)
    imports.after_import("torch.distributed.nn.functional", _differentiate_all_gather)
    _count_collectives_of_hccl()
    imports.after_import("torch.distributed._shard.sharded_tensor.api", _move_sharded_tensors)
    _name_device_for_dlpack()
    imports.after_import("torch.nn.attention.flex_attention", _allow_flex_attention)
    imports.after_import("torch._higher_order_ops.flex_attention", _autocast_flex_attention)
    _deprecated_alias(torch.nn, "DropoutWithByteMask", "torch_npu.contrib.module")
    _deprecated_alias(torch.nn.functional, "dropout_with_byte_mask", "torch_npu.contrib.function")
