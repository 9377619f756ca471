"""The options of TorchAir, with the names, defaults and choices of torch_npu 2.13.0."""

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

_DEBUG = {
    "run_eagerly": flag(False),
    "deadlock_check": writing_files(flag(False)),
    "graph_dump": {"type": writing_files(one_of(None, "txt", "pbtxt", "py")), "path": anything()},
    "data_dump": {
        "type": writing_files(one_of(None, "npy")),
        "path": anything(),
        "filter": anything(),
    },
    "fx_summary": {
        "type": writing_files(one_of(None, "csv")),
        "path": anything(),
        "skip_compile": flag(True),
    },
    "aclgraph": {
        "clone_input": flag(True),
        "disable_mempool_reuse_in_same_fx": flag(False),
        "disable_reinplace_inplaceable_ops_pass": flag(False),
        "disable_reinplace_input_mutated_ops_pass": flag(False),
        "enable_output_clone": flag(False),
        "remove_cat_ops": flag(True),
        "static_capture_size_limit": at_least(1, 64),
    },
}
_EXPERIMENTAL = {
    "aot_config_enable_joint_graph": flag(False),
    "aot_config_output_loss_index": anything(0),
    "cc_parallel_enable": flag(False),
    "enable_ref_data": flag(False),
    "enable_view_optimize": flag(True),
    "frozen_parameter": flag(False),
    "jit_compile": one_of("auto"),
    "keep_inference_input_mutations": flag(True),
    "memory_efficiency": flag(False),
    "npu_fx_pass": flag(False),
    "pattern_fusion_pass": flag(True),
    "remove_noop_ops": flag(True),
    "static_model_ops_lower_limit": at_least(-1, None),
    "tiling_schedule_optimize": flag(False),
    "topology_sorting_strategy": one_of("DFS", "BFS", "RDFS", "StableRDFS"),
    "aclgraph": {
        "_aclnn_static_shape_kernel": flag(False),
        "_aclnn_static_shape_kernel_build_dir": of_type(str),
        "_aclnn_static_shape_kernel_sym_index": at_least(0, 0),
        "_aclnn_static_shape_kernel_sym_value_range": of_type(list),
        "_super_kernel_debug_options": of_type(dict),
        "_super_kernel_optimize": flag(False),
        "_super_kernel_optimize_options": of_type(dict),
    },
}
_OPTIONS = {
    "mode": one_of("max-autotune", "reduce-overhead", "npugraph_ex"),
    "post_grad_custom_pre_pass": function(),
    "post_grad_custom_post_pass": function(),
    "debug": _DEBUG,
    "experimental_config": _EXPERIMENTAL,
    "aclgraph_config": {"use_custom_pool": anything()},
    "aoe_config": {
        "aoe_mode": writing_files(one_of(None, "2")),
        "work_path": folder(),
        "aoe_config_file": of_type(str),
    },
    "dump_config": {
        "enable_dump": writing_files(flag(False)),
        "dump_path": folder(),
        "dump_mode": one_of("all", "input", "output"),
        "dump_data": one_of("tensor", "stats"),
        "dump_layer": of_type(str, ""),
        "dump_step": of_type(str, ""),
        "data_dump_stage": one_of("optimized", "original"),
        "quant_dumpable": flag(False),
    },
    "export": {
        "export_mode": writing_files(flag(False)),
        "export_path_dir": folder(),
        "export_name": anything(),
        "inputs_name": anything(),
        "weight_name": anything(),
        "experimental": {
            "auto_atc_config_generated": flag(False),
            "enable_lite_export": flag(False),
            "enable_record_nn_module_stack": flag(False),
        },
    },
    "fusion_config": {"fusion_switch_file": of_type(str)},
    "ge_config": {
        "aicore_num": anything(),
        "enable_single_stream": flag(False),
        "export_compile_stat": one_of("2", "0", "1"),
        "multistream_parallel_mode": anything(),
        "oo_constant_folding": one_of(None, True, False),
        "oo_dead_code_elimination": one_of(None, True, False),
        "oo_level": one_of("O3", "O1"),
        "optimization_switch": anything(),
    },
    "inference_config": {"dynamic_gears_merge_policy": one_of("zip", "product")},
}


class CompilerConfig(Config):
    def __init__(self) -> None:
        super().__init__(_OPTIONS)
