"""The private names of Dynamo, AOTAutograd and Inductor that cardless uses.

Importing this module imports Dynamo, which takes seconds, so only `cardless._compile` does it.
"""

from torch._dynamo.backends.common import aot_autograd
from torch._dynamo.graph_bytecode_inputs import get_external_object_by_index
from torch._dynamo.guards import GuardBuilder
from torch._dynamo.source import AttrSource
from torch._dynamo.variables import UserFunctionVariable
from torch._functorch._aot_autograd.utils import _is_tangent as is_tangent
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch._higher_order_ops.auto_functionalize import auto_functionalized_v2
from torch._inductor import list_mode_options
from torch._subclasses.functional_tensor import FunctionalTensor
from torch.fx.graph import _BoxedCodeGen as BoxedCodeGen

__all__ = [
    "AttrSource",
    "BoxedCodeGen",
    "FunctionalTensor",
    "GuardBuilder",
    "UserFunctionVariable",
    "aot_autograd",
    "auto_functionalized_v2",
    "get_external_object_by_index",
    "is_tangent",
    "list_mode_options",
    "min_cut_rematerialization_partition",
]
