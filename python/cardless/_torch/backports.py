"""Gives old releases of PyTorch what later ones do for an out-of-tree device.

The vendors patch the same gaps, so programs that run on a card rely on them being closed.
"""

import functools
import sys
import types
from collections.abc import Callable
from typing import Any, NoReturn

import torch

from cardless._torch import features, internals, patches, version

# The modules of FSDP that define operators, each with their names.
_FSDP_MODULES = {
    "_fsdp_collectives": ["all_gather_copy_in", "split_with_sizes_copy", "chunk_cat"],
    "_fsdp_param": ["copy_"],
}
_library = torch.library.Library("aten", "IMPL")


def _serve_fsdp_operators(names: list[str], library: patches.Patch) -> None:
    for name in names:
        # The CPU's kernel is Python that works on any device.
        kernel = functools.partial(
            getattr(torch.ops.fsdp, name).default._op_dk, internals.DispatchKey.CPU
        )
        library.get().impl(name, kernel, "PrivateUse1")


def _refuse_scaled_mm(*arguments: Any, **options: Any) -> NoReturn:
    raise NotImplementedError(features.SCALED_MM.refusal())


def _count_accelerators() -> int:
    kind = torch.accelerator.current_accelerator()
    return 0 if kind is None else int(torch.get_device_module(kind).device_count())


def _with_own_buffers(list_ops: Callable[[Any], list[Any]]) -> Callable[[Any], list[Any]]:
    """Gives each send and receive of a pipeline stage's warm-up a tensor of its own."""

    def list_ops_apart(stage: Any) -> list[Any]:
        ops = list_ops(stage)
        for op in ops:
            op.tensor = op.tensor.clone()
        return ops

    return list_ops_apart


def install() -> None:
    if not version.since("2.8"):
        why = "This release starts the device to count, which fails if there is none."
        patches.patch(torch._C, "_accelerator_deviceCount", _count_accelerators, why)
        for module, names in _FSDP_MODULES.items():
            patches.on_import(
                f"torch.distributed.fsdp._fully_shard.{module}",
                "lib",
                functools.partial(_serve_fsdp_operators, names),
                "This release has kernels of FSDP's operators only for PyTorch's own devices.",
            )
    if not version.since("2.10"):
        patches.on_import(
            "torch.utils.checkpoint",
            "DefaultDeviceType._default_device_type",
            lambda default: default.wrap(lambda _: internals.backend_name()),
            "A checkpoint with no tensor on a device has to save the card's random state.",
        )
    patches.on_import(
        "torch.distributed.pipelining.stage",
        "_PipelineStageBase._get_init_p2p_neighbors_ops",
        lambda warm_up: warm_up.wrap(_with_own_buffers) if warm_up.exists() else None,
        "A pipeline's warm-up receives twice into one unread tensor, which is a race.",
    )
    if not features.SCALED_MM.is_present():
        for overload in ("_scaled_mm", "_scaled_mm.out"):
            _library.impl(overload, _refuse_scaled_mm, "PrivateUse1")


def _attention_gradients(
    grad_out: Any,
    query: Any,
    key: Any,
    value: Any,
    bias: Any,
    wanted: list[bool],
    *others: Any,
    **options: Any,
) -> tuple[Any, ...]:
    of_bias = bias.new_empty(bias.shape) if bias is not None and wanted[3] else None
    return *map(torch.empty_like, (query, key, value)), of_bias


def describe_attention_gradients() -> None:
    """Gives the shapes of fused attention's gradients, so that a new length needs no compile."""
    name = "aten::_scaled_dot_product_fused_attention_overrideable_backward"
    if not internals.has_kernel(name, "Meta"):
        _library.impl(name, _attention_gradients, "Meta")


def keys_for_tracing(op: internals.OpOverload) -> dict[internals.DispatchKey, Callable[..., Any]]:
    """Returns the keys at which a tracer meets a composite operator, each with its kernel."""
    keys: dict[Any, Callable[..., Any]] = {internals.DispatchKey.AutogradPrivateUse1: op.decompose}
    if not version.since("2.8"):  # Inference mode stays on while tracing, and skips autograd.
        composite = internals.DispatchKey.CompositeImplicitAutograd
        keys[composite] = functools.partial(op._op_dk, composite)
    return keys


class _TorchOnDevice:
    """Stands for the module `torch` in code that takes CUDA for the only device."""

    def __getattr__(self, name: str) -> Any:
        device = internals.backend_name()
        if name == "cuda":
            return getattr(torch, device)
        if name == "is_autocast_enabled":
            return functools.partial(torch.is_autocast_enabled, device)
        if name == "amp":
            return types.SimpleNamespace(autocast=lambda _, **kw: torch.autocast(device, **kw))
        return getattr(torch, name)


def run_replicas_on_device() -> None:
    """Has the threads of `nn.DataParallel` use the device's streams and autocast."""
    if not version.since("2.10"):
        why = "This release runs the replicas of nn.DataParallel only on CUDA."
        module = sys.modules["torch.nn.parallel.parallel_apply"]
        patches.patch(module, "torch", _TorchOnDevice(), why)
