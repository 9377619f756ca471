"""The compiler and the backend of `npugraph_ex`."""

from collections.abc import Callable
from typing import Any

from torch.fx import GraphModule

from npugraph_ex.configs.compiler_config import CompilerConfig, _process_kwargs_options
from torch_npu.dynamo import _compiler


class _NpuFxCompiler(_compiler.FxCompiler):
    def option(self, name: str) -> Any:
        return getattr(self.config, name).raw

    def set_options(self, options: dict[str, Any]) -> None:
        _process_kwargs_options(self.config, {"options": options})


def get_compiler(compiler_config: CompilerConfig | None = None) -> _NpuFxCompiler:
    """Returns a compiler for the graphs that the caller's own AOTAutograd makes."""
    return _NpuFxCompiler(compiler_config or CompilerConfig())


def compile_fx(
    gm: GraphModule, example_inputs: list[Any] | None = None, options: dict[str, Any] | None = None
) -> _compiler.CompiledGraph:
    compiler = get_compiler()
    compiler.set_options(options or {})
    return compiler(gm, example_inputs or [])


def get_npu_backend(
    *,
    compiler_config: CompilerConfig | None = None,
    custom_decompositions: dict[Any, Any] | None = None,
) -> Callable[..., Any]:
    config = compiler_config or CompilerConfig()
    return _compiler.make_backend(_NpuFxCompiler, config, custom_decompositions)
