"""The options of `npugraph_ex`, with the names, defaults and choices of torch_npu 2.13.0."""

from typing import Any

from torch_npu.dynamo._options import (
    Config,
    anything,
    at_least,
    flag,
    folder,
    function,
    of_type,
    one_of,
    writing_files,
)

OPTIONS = {
    "mode": one_of("npugraph_ex"),
    "force_eager": flag(False),
    "capture_error_mode": one_of("global", "thread_local", "relaxed"),
    "capture_limit": at_least(1, 64),
    "clone_output": flag(False),
    "use_graph_pool": anything(),
    "reuse_graph_pool_in_same_fx": flag(True),
    "pattern_fusion_pass": flag(True),
    "post_grad_custom_pre_pass": function(),
    "post_grad_custom_post_pass": function(),
    "dump_tensor_data": writing_files(flag(False)),
    "data_dump_stage": one_of("optimized", "original"),
    "data_dump_dir": folder(),
    "deadlock_check": writing_files(flag(False)),
    "record_statistics_debug_info": writing_files(flag(False)),
    # On the card the rest change only the speed and the use of memory.
    "clone_input": flag(True),
    "disable_static_kernel_compile_cache": flag(False),
    "force_recapture": flag(False),
    "frozen_parameter": flag(False),
    "inplace_pass": flag(True),
    "input_inplace_pass": flag(True),
    "remove_cat_ops": flag(True),
    "remove_noop_ops": flag(True),
    "static_kernel_compile": flag(False),
    "super_kernel_debug_options": of_type(dict),
    "super_kernel_optimize": flag(False),
    "super_kernel_optimize_options": of_type(dict),
    "unsafe_skip_npugraph_capture_validation": flag(False),
    "_vllm_aclnn_static_kernel_sym_index": at_least(0, 0),
    "_vllm_aclnn_static_kernel_sym_range": of_type(list),
}


class CompilerConfig(Config):
    def __init__(self) -> None:
        super().__init__(OPTIONS)


def _process_kwargs_options(config: Config, kwargs: dict[str, Any]) -> None:
    for name, value in kwargs.get("options", {}).items():
        setattr(config, name, value)
