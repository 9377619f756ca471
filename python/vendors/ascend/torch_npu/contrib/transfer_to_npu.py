"""Importing this module redirects a CUDA program to the NPU. That cannot be undone."""

import os
import warnings

import torch
import torch._dynamo.trace_rules
import torch._inductor.utils
import torch.distributed.fsdp
import torch.utils._device
import torch.utils._triton
import torch.utils.cpp_extension

from cardless import _backend
from cardless._torch.patches import add, alias_module, patch, table, wrap
from torch_npu import npu
from torch_npu._C._distributed_c10d import ProcessGroupHCCL
from torch_npu.contrib._libraries import patch_probes
from torch_npu.contrib._profiling import redirect_profiler
from torch_npu.contrib._rewriting import REASON, rewrite, rewriting, rewriting_subclass

_FUNCTIONS = """
    _cudnn_init_dropout_state _empty_affine_quantized _empty_per_channel_affine_quantized
    _pin_memory _sparse_coo_tensor_unsafe _sparse_csr_tensor_unsafe arange as_tensor
    bartlett_window blackman_window empty empty_like empty_quantized empty_strided eye from_file
    frombuffer full full_like get_device_module hamming_window hann_window kaiser_window linspace
    logspace normal ones ones_like rand rand_like randint randint_like randn randn_like randperm
    range scalar_tensor set_default_device sparse_compressed_tensor sparse_coo_tensor
    sparse_csr_tensor tensor tril_indices triu_indices zeros zeros_like asarray
"""
_METHODS = "new_empty new_empty_strided new_full new_ones new_tensor new_zeros pin_memory to"
_CUDA_FUNCTIONS = """
    caching_allocator_alloc can_device_access_peer current_stream default_stream
    get_device_capability get_device_name get_device_properties max_memory_allocated
    max_memory_reserved mem_get_info memory_allocated memory_reserved memory_stats memory_summary
    reset_max_memory_allocated reset_max_memory_cached reset_peak_memory_stats set_device
    set_per_process_memory_fraction synchronize utilization get_rng_state set_rng_state
"""


def _replace_cuda_module() -> None:
    cuda = torch.cuda
    for target, source in [
        (cuda, npu),
        (cuda.amp, npu.amp),
        (cuda.memory, npu.memory),
        (cuda.random, npu.random),
    ]:
        for name in source.__all__:
            add(target, name, getattr(source, name), REASON)
    for name in ("autocast_mode", "common", "grad_scaler"):
        alias_module(f"torch.cuda.amp.{name}", getattr(npu.amp, name), REASON)
    rewrite(cuda, _CUDA_FUNCTIONS)
    rewrite(cuda.memory, _CUDA_FUNCTIONS)
    rewrite(npu.device, "__init__")
    rewrite(npu.memory, "_record_memory_history _snapshot")
    for name in ("_record_memory_history", "_snapshot", "_dump_snapshot"):
        patch(cuda.memory, name, getattr(npu.memory, name), REASON)
    patch(cuda, "DoubleTensor", npu.FloatTensor, REASON)
    patch(cuda, "Stream", rewriting_subclass(npu.Stream), REASON)
    patch(cuda, "CUDAGraph", npu.NPUGraph, REASON)
    patch(cuda, "default_generators", npu.default_generators, REASON)
    add(torch._C, "_host_emptyCache", npu.host_empty_cache, REASON)


def _redirect_tensors() -> None:
    # This call caches the factory functions, and `with torch.device()` needs the unpatched ones.
    torch.utils._device._device_constructors()
    rewrite(torch, _FUNCTIONS)
    # The first argument is kept, since a file's name may contain "cuda".
    wrap(torch, "load", lambda load: rewriting(load, kept=1), REASON)
    is_enabled = torch.is_autocast_enabled
    on_npu_by_default = rewriting(lambda device_type="npu": is_enabled(device_type))
    patch(torch, "is_autocast_enabled", on_npu_by_default, REASON)
    rewrite(torch.amp, "custom_bwd custom_fwd")
    rewrite(torch.fft, "fftfreq rfftfreq")
    rewrite(torch.utils._device.DeviceContext, "__init__")
    rewrite(torch.autocast, "__init__")
    rewrite(torch.UntypedStorage, "__new__")
    wrap(torch, "Generator", rewriting_subclass, REASON)
    wrap(torch, "Event", rewriting_subclass, REASON)

    lazy_methods = _backend.lazy_methods()
    position = lazy_methods.index(torch.Tensor.to)
    rewrite(torch.Tensor, _METHODS)
    lazy_methods[position] = torch.Tensor.to
    rewrite(torch.nn.Module, "to to_empty")
    for cls in (torch.Tensor, torch.nn.Module):
        patch(cls, "cuda", rewriting(vars(cls)["npu"]), REASON)
    for owner in (torch.Tensor, torch.TypedStorage):
        patch(owner, "is_cuda", property(lambda self: self.device.type == "npu"), REASON)


def _redirect_distributed() -> None:
    distributed = torch.distributed
    rewrite(distributed, "init_process_group", backends=True)
    rewrite(distributed.distributed_c10d, "_new_group_with_tag", backends=True)
    rewrite(distributed.ProcessGroup, "_get_backend")
    rewrite(distributed.device_mesh, "init_device_mesh")
    for cls in (
        distributed.device_mesh.DeviceMesh,
        distributed.fsdp.FullyShardedDataParallel,
        torch.nn.parallel.DistributedDataParallel,
    ):
        rewrite(cls, "__init__")
    table(distributed.Backend, "default_device_backend_map", REASON).pop("cuda", None)
    patch(distributed, "is_nccl_available", lambda: True, REASON)
    add(distributed, "ProcessGroupNCCL", ProcessGroupHCCL, REASON)


def _redirect_compilers() -> None:
    # Not every release of PyTorch has TorchScript.
    add(torch.jit, "script", lambda obj, *_, **__: obj, REASON)
    add(torch.jit, "script_method", lambda fn: fn, REASON)
    patch(torch.utils._triton, "has_triton", lambda: False, REASON)
    add(torch._dynamo.utils, "has_triton", lambda: False, REASON)
    patch(torch._inductor.utils, "get_gpu_type", lambda: "npu", REASON)
    patch(
        torch._utils,
        "_get_available_device_type",
        lambda: "npu" if npu.is_available() else None,
        REASON,
    )
    rewrite(torch.utils.cpp_extension, "include_paths")
    rewrite(torch.autograd.profiler_util.Kernel, "__new__")


warnings.filterwarnings("once")
if os.environ.get("RANK", "0") == "0":
    warnings.warn(
        "transfer_to_npu: torch.cuda, .cuda(), the device 'cuda' and the backend 'nccl' now mean "
        "the NPU, and torch.cuda.DoubleTensor is torch.npu.FloatTensor.",
        ImportWarning,
        stacklevel=1,
    )
warnings.warn(
    "transfer_to_npu disables torch.jit.script and torch.jit.script_method.",
    RuntimeWarning,
    stacklevel=1,
)
patch_probes()
_replace_cuda_module()
_redirect_tensors()
_redirect_distributed()
_redirect_compilers()
redirect_profiler()
