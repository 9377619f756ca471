"""The private names of Dynamo, AOTAutograd and Inductor that cardless uses.

Importing this module imports Dynamo, which takes seconds, so only `cardless._compile` does it.
"""

from typing import Any

from torch._dynamo.backends.common import aot_autograd
from torch._dynamo.exc import Unsupported
from torch._dynamo.guards import GuardBuilder
from torch._dynamo.source import AttrSource
from torch._dynamo.variables import SkipFunctionVariable, UserFunctionVariable
from torch._functorch.partitioners import _is_tangent as is_tangent  # type: ignore[attr-defined]
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch._higher_order_ops.auto_functionalize import auto_functionalized_v2
from torch._higher_order_ops.triton_kernel_wrap import (
    triton_kernel_wrapper_functional,
    triton_kernel_wrapper_mutation,
)
from torch._inductor import list_mode_options, pattern_matcher
from torch._prims_common import clone_preserve_strides
from torch._subclasses.functional_tensor import FunctionalTensor

from cardless._torch import version

__all__ = [
    "AttrSource",
    "FunctionalTensor",
    "SkipFunctionVariable",
    "Unsupported",
    "UserFunctionVariable",
    "aot_autograd",
    "auto_functionalized_v2",
    "clone_preserve_strides",
    "is_tangent",
    "list_mode_options",
    "min_cut_rematerialization_partition",
    "pattern_matcher",
    "triton_kernel_wrapper_functional",
    "triton_kernel_wrapper_mutation",
]


def identity_guard(value: object) -> Any:
    """Returns the guard that checks that a name still refers to `value`, a function or a class."""
    has_own_guard = isinstance(value, type) and version.since("2.10")
    return GuardBuilder.CLASS_MATCH if has_own_guard else GuardBuilder.ID_MATCH


def traced_stream(index: int) -> Any:
    """Returns the stream that the running compiled call has under a node's `stream` annotation."""
    # A release that lacks this module makes no such annotation.
    from torch._dynamo.graph_bytecode_inputs import get_external_object_by_index

    return get_external_object_by_index(index)
