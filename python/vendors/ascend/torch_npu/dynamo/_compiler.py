"""Compiles a graph by the options of `npugraph_ex`, into which those of `torchair` translate."""

import copy
import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch.fx import GraphModule

from cardless import _compile
from cardless._compile import backend, capturing
from cardless._torch import compiler_internals
from torch_npu.dynamo import _options, _patterns
from torch_npu.dynamo._options import Config


class CompiledGraph:
    def __init__(self, run: capturing.Run) -> None:
        self.run = run

    def __call__(self, *arguments: Any) -> Any:
        return self.run(list(arguments))

    def get_code(self) -> None:
        """Returns None, which tells callers that there is no generated code to cache."""


class FxCompiler:
    """Compiles AOTAutograd's graphs. A subclass reads one package's configuration."""

    def __init__(self, compiler_config: Config, role: backend.Role = "inference") -> None:
        self.config, self._role = compiler_config, role

    def option(self, name: str) -> Any:
        """Returns the value of an option, by its name in `npugraph_ex`."""
        raise NotImplementedError

    def set_options(self, options: dict[str, Any]) -> None:
        """Applies the `options` of `torch.compile`."""
        raise NotImplementedError

    def _capture(self) -> capturing.Settings | None:
        # TorchAir's default mode builds the card's own kind of graph, and captures nothing.
        if self.config.mode.raw == "max-autotune" or self.option("force_eager"):
            return None
        return capturing.Settings(
            captures_any_graph=True,
            # Autograd keeps results from one call to the next.
            clones_results=self.option("clone_output") or self._role != "inference",
            error_mode=self.option("capture_error_mode"),
            limit=self.option("capture_limit"),
            pool=self.option("use_graph_pool"),
            shares_pool=self.option("reuse_graph_pool_in_same_fx"),
        )

    def _get_compiled_gm(self, graph: GraphModule, example_inputs: list[Any]) -> CompiledGraph:
        """vllm-ascend wraps this method, by its name."""
        for name, option in _options.walk(self.config):
            if option.writes_files and option:
                warnings.warn(f"cardless does not write the files of {name}.", stacklevel=1)
        if before := self.option("post_grad_custom_pre_pass"):
            before(graph, example_inputs, self.config)
        if self.option("pattern_fusion_pass"):
            _patterns.apply(graph)
        if after := self.option("post_grad_custom_post_pass"):
            after(graph, example_inputs, self.config)
        return CompiledGraph(backend.runnable(graph, self._role, self._capture()))

    def __call__(self, gm: GraphModule, example_inputs: list[Any]) -> CompiledGraph:
        return self._get_compiled_gm(gm, example_inputs)


def make_backend(
    compiler: type[FxCompiler], config: Config, decompositions: dict[Any, Any] | None
) -> Callable[..., Any]:
    def npu_backend(
        gm: GraphModule,
        example_inputs: list[Any],
        *,
        mode: str | None = None,
        options: dict[str, Any] | None = None,
    ) -> Any:
        _compile.prepare()
        compiler_internals.list_mode_options(mode)  # This raises for an unknown mode.
        if mode is not None:
            message = (
                f"As on the card, this backend ignores mode={mode!r}. Its CompilerConfig has one."
            )
            warnings.warn(message, stacklevel=1)
        own = copy.copy(config)
        compiler(own).set_options(options or {})

        def finish(role: backend.Role, root: GraphModule, inputs: list[Any]) -> capturing.Run:
            return compiler(own, role)(root, inputs).run

        return backend.trace(gm, example_inputs, finish, decompositions)

    return npu_backend


def make_cache_compile(get_backend: Callable[..., Any]) -> Callable[..., Any]:
    def cache_compile(
        func: Callable[..., Any],
        *,
        config: Config | None = None,
        backend: Any = None,
        dynamic: bool = True,
        cache_dir: str | None = None,
        global_rank: int | None = None,
        tp_rank: int | None = None,
        pp_rank: int | None = None,
        custom_decompositions: dict[Any, Any] | None = None,
        ge_cache: bool = False,
        **options: Any,
    ) -> Any:
        """Compiles `func` whole. Nothing is cached, so the arguments about a cache are unused."""
        backend = backend or get_backend(
            compiler_config=config, custom_decompositions=custom_decompositions
        )
        return torch.compile(func, backend=backend, dynamic=dynamic, fullgraph=True, **options)

    return cache_compile
