"""The compiler and the backend of TorchAir."""

from collections.abc import Callable
from typing import Any

from torch_npu.dynamo import _compiler, _options
from torchair.configs.compiler_config import CompilerConfig

_STATIC = "experimental_config.aclgraph._aclnn_static_shape_kernel"
_SUPER = "experimental_config.aclgraph._super_kernel"
# `torch.compile` takes the options of `npugraph_ex`. This gives each one's place in the
# configuration, where a name that starts with "disable" has the opposite value.
_PATHS = {
    "capture_limit": "debug.aclgraph.static_capture_size_limit",
    "clone_input": "debug.aclgraph.clone_input",
    "clone_output": "debug.aclgraph.enable_output_clone",
    "data_dump_dir": "dump_config.dump_path",
    "data_dump_stage": "dump_config.data_dump_stage",
    "dump_tensor_data": "dump_config.enable_dump",
    "force_eager": "debug.run_eagerly",
    "frozen_parameter": "experimental_config.frozen_parameter",
    "inplace_pass": "debug.aclgraph.disable_reinplace_inplaceable_ops_pass",
    "input_inplace_pass": "debug.aclgraph.disable_reinplace_input_mutated_ops_pass",
    "pattern_fusion_pass": "experimental_config.pattern_fusion_pass",
    "post_grad_custom_post_pass": "post_grad_custom_post_pass",
    "post_grad_custom_pre_pass": "post_grad_custom_pre_pass",
    "remove_cat_ops": "debug.aclgraph.remove_cat_ops",
    "remove_noop_ops": "experimental_config.remove_noop_ops",
    "reuse_graph_pool_in_same_fx": "debug.aclgraph.disable_mempool_reuse_in_same_fx",
    "static_kernel_compile": _STATIC,
    "super_kernel_debug_options": f"{_SUPER}_debug_options",
    "super_kernel_optimize": f"{_SUPER}_optimize",
    "super_kernel_optimize_options": f"{_SUPER}_optimize_options",
    "use_graph_pool": "aclgraph_config.use_custom_pool",
    "_vllm_aclnn_static_kernel_sym_index": f"{_STATIC}_sym_index",
    "_vllm_aclnn_static_kernel_sym_range": f"{_STATIC}_sym_value_range",
}


def _translated(name: str, value: Any) -> Any:
    return not value if ".disable" in _PATHS[name] and value in (True, False) else value


class _NpuFxCompiler(_compiler.FxCompiler):
    def _find(self, name: str) -> _options.Option:
        if name not in _PATHS:
            raise ValueError(f"Invalid option {name!r}. The options are {', '.join(_PATHS)}.")
        return dict(_options.walk(self.config))[_PATHS[name]]

    def option(self, name: str) -> Any:
        if name == "capture_error_mode":  # TorchAir offers no choice of it.
            return "global"
        return _translated(name, self._find(name).raw)

    def set_options(self, options: dict[str, Any]) -> None:
        for name, value in options.items():
            self._find(name).assign(name, _translated(name, value))


def get_compiler(compiler_config: CompilerConfig | None = None) -> _NpuFxCompiler:
    """Returns a compiler for the graphs that the caller's own AOTAutograd makes."""
    return _NpuFxCompiler(compiler_config or CompilerConfig())


def get_npu_backend(
    *,
    compiler_config: CompilerConfig | None = None,
    custom_decompositions: dict[Any, Any] | None = None,
) -> Callable[..., Any]:
    config = compiler_config or CompilerConfig()
    return _compiler.make_backend(_NpuFxCompiler, config, custom_decompositions)
