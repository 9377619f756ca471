"""Where a Moore Threads card differs from what the plugins can do."""

from cardless import _C
from cardless._checks.rules import Judge, fork_rule
from torch_musa._rules import attention, collectives, kernels, mudnn

# The first error ends a call, so an operator's absence comes before its dtypes.
_PARTS = (kernels, mudnn, attention, collectives)
_FORK = fork_rule("MUSA", "MooreThreads/torch_musa: _lazy_init.py")
JUDGE = Judge([*(rule for part in _PARTS for rule in part.RULES), _FORK])


def rule_composites() -> None:
    """An op that PyTorch composes, but the card has a kernel for, is judged whole."""
    _C.rule_composites(sorted(kernels.KERNELS.overloads))
