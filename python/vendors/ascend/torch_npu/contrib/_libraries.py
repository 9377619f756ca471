"""Lets the functions with which libraries look for CUDA see that there is none."""

import functools
import importlib.abc
import importlib.machinery
import sys
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

import torch

from cardless import _backend

_PROBES = {
    "accelerate.commands.config.default": "write_basic_config",
    "accelerate.commands.env": "env_command",
    "accelerate.launchers": "notebook_launcher",
    "accelerate.state": "PartialState._prepare_backend",
    "accelerate.test_utils.scripts.external_deps.test_peak_memory_usage": (
        "TorchTracemalloc.__enter__ TorchTracemalloc.__exit__"
    ),
    "accelerate.test_utils.scripts.test_cli": "main",
    "accelerate.test_utils.scripts.test_script": "training_check",
    "accelerate.utils.bnb": "get_quantized_model_device_map load_and_quantize_model",
    "accelerate.utils.environment": "override_numa_affinity",
    "accelerate.utils.imports": "is_cuda_available",
    "accelerate.utils.megatron_lm": "initialize",
    "accelerate.utils.modeling": "get_max_memory",
    "peft.utils.other": "infer_device",
    "transformers.trainer": "Trainer._load_rng_state Trainer._save_rng_state",
    "transformers.trainer_utils": "TrainerMemoryTracker.start",
    "transformers.training_args": "TrainingArguments.__post_init__",
    "transformers.utils.import_utils": """
        is_bitsandbytes_available is_causal_conv1d_available is_flash_attn_2_available
        is_mamba_ssm_available is_torch_bf16_gpu_available is_torch_cuda_available
        is_torch_tf32_available
    """,
    "trl.import_utils": "is_bitsandbytes_available",
    "trl.trainer.utils": "get_kbit_device_map",
}

# Asked now, since a CUDA build would later go by the patched device_count().
_HAS_GPU = _backend.has_usable_gpu()


def _truthful(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def probe(*arguments: Any, **options: Any) -> Any:
        patched, torch.cuda.is_available = torch.cuda.is_available, lambda: _HAS_GPU
        try:
            return function(*arguments, **options)
        finally:
            torch.cuda.is_available = patched

    return probe


def _patch(module: ModuleType) -> None:
    for path in _PROBES[module.__name__].split():
        parent, _, name = path.rpartition(".")
        owner = getattr(module, parent, None) if parent else module
        if hasattr(owner, name):
            setattr(owner, name, _truthful(getattr(owner, name)))


class _Loader(importlib.machinery.SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        _patch(module)


class _Finder(importlib.abc.MetaPathFinder):
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        spec = importlib.machinery.PathFinder.find_spec(name, path) if name in _PROBES else None
        if spec is not None and spec.origin is not None:
            spec.loader = _Loader(name, spec.origin)
        return spec


def patch_probes() -> None:
    """Patches each module when it is imported: importing them all here would take seconds."""
    for name in _PROBES.keys() & sys.modules.keys():
        _patch(sys.modules[name])
    sys.meta_path.insert(0, _Finder())
