"""The driver for triton-ascend. The vendor's own needs CANN and a C++ compiler."""

import importlib
import time
from collections.abc import Callable
from typing import Any

from triton.backends import ascend
from triton.backends.ascend import testing
from triton.backends.ascend.driver import NPUUtils

from cardless import _C
from cardless._api import devices
from cardless._checks import rules
from cardless._torch import patches
from cardless._triton import backend, launcher, tuning

# CANN takes the number of blocks of a launch in 16 bits.
_MOST_BLOCKS = 65535


class _Launcher(launcher.Launcher):
    def __init__(self, source: Any, metadata: Any) -> None:
        super().__init__(source, metadata)
        # The vendor's compiler usually has each core loop over many programs, or merges programs.
        # Without its verdict that is unknown, and no grid is refused.
        self._is_folded = (
            getattr(metadata, "auto_blockify_enabled", None) is not False
            or metadata.program_grid_mapping_applied
        )
        self._merged = getattr(metadata, "coalesce_factor", 1)

    def check_grid(self, x: int, y: int, z: int) -> None:
        super().check_grid(x, y, z)
        if self._is_folded or min(x, y, z) <= 0 or x * y * z <= _MOST_BLOCKS * self._merged:
            return
        rules.report(
            "triton-grid",
            f"triton::{self.metadata.name}",
            f"A kernel with atomics or volatile loads takes at most {_MOST_BLOCKS} programs.",
            f"coreDim={x * y * z} can't be greater than UINT16_MAX.",
        )


class Driver(backend.Driver):
    launcher_cls = _Launcher
    warp_size = 0

    def __init__(self) -> None:
        self.utils = NPUUtils()
        # As with the vendor's driver, this replaces `triton.autotune` by the vendor's own.
        importlib.import_module("triton.backends.ascend.runtime")


def _do_bench_npu(
    funcs: Callable[[], object] | list[Callable[[], object]],
    warmup: int = 5,
    active: int = 30,
    clear_l2_cache: bool = False,  # The card's cache is not simulated.
    prof_dir: str | None = None,
    keep_res: bool = False,
    target_kernel_name: str | None = None,
) -> float | list[float]:
    """Returns the mean time of a call on this host, in milliseconds, for each function."""
    if prof_dir is not None or keep_res or target_kernel_name is not None:
        raise NotImplementedError(
            "cardless has no CANN profiler, so do_bench_npu cannot take prof_dir, keep_res or "
            "target_kernel_name."
        )

    def seconds(function: Callable[[], object], calls: int) -> float:
        devices.synchronize()
        start = time.perf_counter()
        for _ in range(calls):
            function()
        devices.synchronize()
        return time.perf_counter() - start

    means = []
    for function in funcs if isinstance(funcs, list) else [funcs]:
        seconds(function, warmup + 1)  # The first call compiles.
        means.append(seconds(function, active) * 1000 / active)
    return means[0] if len(means) == 1 else means


def stand_in_for_runtime() -> None:
    why = "triton-ascend would read its timings from the tables of CANN's profiler."
    for module in (ascend, testing):
        patches.patch(module, "do_bench_npu", _do_bench_npu, why)
    why = "triton-ascend would build a C++ extension against CANN to ask the card."
    patches.patch(NPUUtils, "_build_or_get_cached_so", lambda self: None, why)
    patches.patch(NPUUtils, "get_arch", lambda self: _C.settings().chip.name, why)
    patches.patch(NPUUtils, "load_binary", staticmethod(backend.load_binary), why)
    patches.wrap_on_import(
        "triton.backends.ascend.runtime.autotuner",
        "AutoTilingTuner._batch_bench",
        lambda _: lambda *arguments, configs, **options: dict.fromkeys(configs, 0.0),
        tuning.WHY,
    )
