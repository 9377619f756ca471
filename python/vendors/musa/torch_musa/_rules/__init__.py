"""The rules that say where a Moore Threads card does less than the plugins can."""

from typing import TYPE_CHECKING

from cardless._checks import tables
from cardless._checks.kernels import Kernels

if TYPE_CHECKING:
    from cardless._checks.judge import Judge

KERNELS = Kernels(tables.lines(__file__, "operators.txt"))


def load_judge() -> "Judge":
    from torch_musa._rules.table import JUDGE

    return JUDGE
