"""The rules that say where an Ascend card does less than the plugins can.

The modules here hold the rules about PyTorch's operators. Those about the vendor's own operators
are data, in the YAML file beside each plugin under ops/ascend.
"""

from cardless._checks.rules import Judge
from torch_npu._rules import (
    arguments,
    collectives,
    dtypes,
    kernels,
    process,
    tensors,
    vendor_operators,
    wording,
)

# The first error ends a call, so a missing operator is reported before its dtypes are checked.
_PARTS = (kernels, tensors, arguments, dtypes, collectives, process)
KERNELS = kernels.KERNELS
JUDGE = Judge(
    [rule for part in _PARTS for rule in part.RULES],
    wording.suffix,
    kernels.computes,
    vendor_operators.FILES,
)
