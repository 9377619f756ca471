"""Connects Triton to the card: the vendor's own, triton-ascend, or else the upstream one."""

import triton

from cardless import _triton


def install() -> None:
    if "ascend" not in triton.backends.backends:
        _triton.install()
    elif _triton.is_at_least(3, 6, "triton-ascend"):
        from cardless._triton import backend
        from torch_npu._triton import compiler, driver

        compiler.stand_in_for_toolkit()
        driver.stand_in_for_runtime()
        backend.register("ascend", compiler.Compiler, driver.Driver, compiler.MLIRCompilationError)
