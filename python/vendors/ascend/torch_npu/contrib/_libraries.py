"""Lets the libraries' functions that probe for CUDA see the truth under `transfer_to_npu`."""

import functools
from collections.abc import Callable
from types import ModuleType
from typing import Any

from cardless import _backend
from cardless._torch import import_hook, patches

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

# This is read before patching, since a CUDA build would then use the patched `device_count`.
_HAS_GPU = _backend.has_usable_gpu()
_REASON = "Under transfer_to_npu, libraries that probe for CUDA must still see that there is none."
_IS_AVAILABLE = patches.declare("torch.cuda.is_available", _REASON, "while such a probe runs")


def _truthful(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def probe(*arguments: Any, **options: Any) -> Any:
        with _IS_AVAILABLE.temporarily(lambda _: lambda: _HAS_GPU):
            return function(*arguments, **options)

    return probe


def _patch(module: ModuleType) -> None:
    for path in _PROBES[module.__name__].split():
        parent, _, name = path.rpartition(".")
        owner = getattr(module, parent, None) if parent else module
        if hasattr(owner, name):
            patches.wrap(owner, name, _truthful, _REASON)


def patch_probes() -> None:
    for name in _PROBES:
        import_hook.after_import(name, _patch)
