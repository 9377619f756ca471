"""A compiler and a driver for the card, in the form of a backend of upstream Triton.

Its compiler has no verdict of the vendor's. A vendor that has its own Triton builds on the parts
here.
"""

import dataclasses
import functools
import os
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

import torch
import triton
from triton._C import libtriton
from triton.backends.compiler import BaseBackend, GPUTarget
from triton.backends.driver import DriverBase

from cardless import _C
from cardless._api import devices
from cardless._checks import sites
from cardless._torch import patches
from cardless._triton import ir, release, tuning
from cardless._triton.launcher import Launcher

# Triton caches what a compiler gives under its hash. Change this with the text that it gives.
COMPILER_HASH = "cardless-1"


@dataclasses.dataclass(frozen=True)
class _Options:
    """The options that Triton's front end reads, and those that kernels for a GPU often pass."""

    arch: str
    backend_name: str
    num_warps: int = 4
    num_ctas: int = 1
    num_stages: int = 3
    maxnreg: int | None = None
    num_buffers_warp_spec: int = 0
    num_consumer_groups: int = 0
    reg_dec_producer: int = 0
    reg_inc_consumer: int = 0
    warp_size: int = 32
    cluster_dims: tuple[int, int, int] = (1, 1, 1)
    debug: bool = False
    sanitize_overflow: bool = True
    enable_fp_fusion: bool = True
    launch_cooperative_grid: bool = False
    launch_pdl: bool = False
    extern_libs: object = None
    ir_override: str | None = None
    instrumentation_mode: str = ""
    fpsan_homomorphic_casts: bool = False
    supported_fp8_dtypes: tuple[str, ...] = ("fp8e4nv", "fp8e5")
    deprecated_fp8_dtypes: tuple[str, ...] = ()
    deprecated_fp8_dot_operand_dtypes: tuple[str, ...] = ()
    default_dot_input_precision: str = "ieee"
    allowed_dot_input_precisions: tuple[str, ...] = ("ieee", "tf32", "tf32x3", "bf16x3", "bf16x6")
    max_num_imprecise_acc_default: int = 0

    def hash(self) -> str:
        return repr(self)


def finish(module: Any, metadata: dict[str, Any]) -> bytes:
    """The last stage of a compiler. Its "binary" is the text that the core reads."""
    name = module.get_entry_func_name()
    metadata.update(name=name, kernel_name=name, shared=0, mix_mode=metadata.get("mix_mode"))
    return ir.executable_text(module)


class _Compiler(BaseBackend):  # type: ignore[misc]
    binary_ext = "mlir"

    @staticmethod
    def supports_target(target: GPUTarget) -> bool:
        return bool(target.backend == devices.device_type())

    @staticmethod
    def use_alignment_specialization(options: object) -> bool:
        """The front end of triton-ascend asks this, also when it serves another vendor's card."""
        return True

    def hash(self) -> str:
        return COMPILER_HASH

    def parse_options(self, options: dict[str, Any]) -> _Options:
        fields = options.keys() & _Options.__dataclass_fields__
        given = {name: options[name] for name in fields if options[name] is not None}
        return _Options(**{"arch": self.target.arch, "backend_name": self.target.backend, **given})

    def add_stages(self, stages: dict[str, Any], *settings: object) -> None:
        stages["ttir"] = lambda module, metadata: ir.inlined(module)
        stages[self.binary_ext] = finish

    def load_dialects(self, context: object) -> None:
        # An operation of triton-ascend's own would otherwise abort the process.
        if hasattr(libtriton, "ascend"):
            for dialects in (libtriton.buffer_ir, libtriton.ascend.ir, libtriton.ascend):
                dialects.load_dialects(context)

    def get_codegen_implementation(self, options: object) -> dict[str, Any]:
        return {"min_dot_size": lambda *types: (1, 1, 1)}

    def get_module_map(self) -> dict[str, ModuleType]:
        from triton.language.extra.cuda import libdevice

        return {"triton.language.extra.libdevice": libdevice}

    def pack_metadata(self, metadata: object) -> None:
        return None


def load_binary(name: str, text: bytes, *settings: object) -> tuple[object, ...]:
    """Returns the module, the function, its registers and spills, and the limit on threads."""
    handles = name, text, 0, 0
    return (*handles, sys.maxsize) if release() >= (3, 4) else handles


class _Utilities:
    load_binary = staticmethod(load_binary)

    def unload_module(self, module: object) -> None:
        pass

    def get_device_properties(self, device: int) -> dict[str, int]:
        cores = _C.settings().chip.vector_cores
        return {"max_shared_mem": sys.maxsize, "multiprocessor_count": cores, "warpSize": 32}


class Driver(DriverBase):  # type: ignore[misc]
    launcher_cls = Launcher
    utils: Any = _Utilities()
    warp_size = 32

    get_current_device = staticmethod(devices.current_device)
    set_current_device = staticmethod(devices.set_device)

    @classmethod
    def is_active(cls) -> bool:
        return True

    def get_current_stream(self, device: int | None = None) -> int:
        return _C.current_stream_handle(-1 if device is None else device)

    def get_current_target(self) -> GPUTarget:
        return GPUTarget(devices.device_type(), _C.settings().chip.name, self.warp_size)

    def get_active_torch_device(self) -> torch.device:
        return torch.device(devices.device_type(), devices.current_device())

    def get_device_interface(self) -> Any:
        return getattr(torch, devices.device_type())

    def map_python_to_cpp_type(self, kind: str) -> str:
        raise NotImplementedError("cardless does not compile Triton kernels ahead of time.")

    def get_benchmarker(self) -> Any:
        return triton.testing.do_bench

    def get_empty_cache_for_benchmark(self) -> torch.Tensor:
        """The card's cache is not simulated, so there is no need for a tensor that fills it."""
        return torch.empty(1, dtype=torch.int32, device=self.get_active_torch_device())

    def clear_cache(self, cache: torch.Tensor) -> None:
        cache.zero_()


def _hiding_addresses(create_binder: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(create_binder)
    def create(*signature: Any) -> Any:
        binder = create_binder(*signature)
        if not _C.settings().sanitizes:
            return binder
        return lambda *arguments, **options: _C.peeking_at_addresses(
            lambda: binder(*arguments, **options), (*arguments, *options.values())
        )

    return create


def register(name: str, compiler: type, driver: type, *refusals: type[Exception]) -> None:
    """Makes these Triton's backend `name`. `refusals` are as for `tuning.install`."""
    why = "Triton finds the card's compiler and driver in this table."
    backends = patches.table(triton.backends, "backends", why)
    backends[name] = triton.backends.Backend(compiler, driver)
    why = "Triton asks for each tensor's address, which the sanitizer would take for a write."
    jit = sys.modules["triton.runtime.jit"]
    patches.wrap(jit, "create_function_from_signature", _hiding_addresses, why)
    tuning.install(*refusals)
    sites.pass_over(os.path.dirname(triton.__file__))


def install() -> None:
    register("cardless", _Compiler, Driver)
