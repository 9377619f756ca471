"""Where an Ascend card differs from what the plugins can do."""

from cardless._checks.rules import Judge
from torch_npu._rules import (
    arguments,
    collectives,
    dtypes,
    fused,
    kernels,
    process,
    tensors,
    wording,
)

# The first error ends a call, so an operator's absence comes before its dtypes.
_PARTS = (kernels, fused, tensors, arguments, dtypes, collectives, process)
KERNELS = kernels.KERNELS
JUDGE = Judge([rule for part in _PARTS for rule in part.RULES], wording.suffix, kernels.computes)
