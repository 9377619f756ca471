"""The driver for triton-ascend. The vendor's own needs CANN and a C++ compiler."""

import importlib
from typing import Any

from triton.backends.ascend.driver import NPUUtils

from cardless import _C
from cardless._checks import rules
from cardless._torch import patches
from cardless._triton import backend, launcher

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


def stand_in_for_runtime() -> None:
    why = "triton-ascend would build a C++ extension against CANN to ask the card."
    patches.patch(NPUUtils, "_build_or_get_cached_so", lambda self: None, why)
    patches.patch(NPUUtils, "get_arch", lambda self: _C.settings().chip.name, why)
    patches.patch(NPUUtils, "load_binary", staticmethod(backend.load_binary), why)
