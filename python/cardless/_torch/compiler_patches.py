"""Declares the changes that tracing needs. `cardless._compile` and `cardless._tracing` apply them.

The declarations import nothing, so `cardless info` can list them without loading Dynamo.
"""

from cardless._torch.patches import declare

_AT_FIRST_USE = "at the first torch.compile"
_WHILE_COMPILING = "while a graph of the device is compiled"
_KEEPS_RANDOM_STATE = (
    "A compiled checkpoint has to repeat its random numbers, and PyTorch saves the generator's "
    "state only for its own devices."
)

SUBSTITUTES = declare(
    "torch._dynamo.variables.builder.VariableBuilder._id_dispatch",
    "Dynamo traces PyTorch's generic functions in place of the device's, which it does not know.",
    _AT_FIRST_USE,
)
TYPE_HANDLERS = declare(
    "torch._dynamo.variables.builder.VariableBuilder._type_dispatch",
    "Old releases drop the waits of streams and events from a graph, so these end the graph.",
    _AT_FIRST_USE,
)
IN_GRAPH_CLASSES = declare(
    "torch._dynamo.variables.UserDefinedClassVariable._in_graph_classes",
    "Compiled code may construct the vendor's Stream and Event.",
    _AT_FIRST_USE,
)
SAVE_RANDOM_STATE = declare(
    "torch._prims.rng_prims.run_and_save_rng_state", _KEEPS_RANDOM_STATE, _AT_FIRST_USE
)
RESTORE_RANDOM_STATE = declare(
    "torch._prims.rng_prims.run_with_rng_state", _KEEPS_RANDOM_STATE, _AT_FIRST_USE
)
RANDOM_OPERATORS = declare(
    "torch._functorch.compile_utils.rand_ops",
    "Two calls of a plugin's random operator must not be merged as a common subexpression.",
    "when such an operator is traced",
)
WAIT_DEPENDENCIES = declare(
    "torch._functorch._aot_autograd.streams._collect_wait_stream_forward_deps",
    "A stream wait in the forward pass must not depend on the incoming gradients.",
    _WHILE_COMPILING,
)
ROOFLINE_ESTIMATE = declare(
    "torch._functorch._aot_autograd.streams.get_roofline_estimate",
    "It would ask Triton for the device's speed, only to place frees among streams.",
    _WHILE_COMPILING,
)
ATTENTION = declare(
    "torch.ops.aten.scaled_dot_product_attention.default",
    "Tracing would compose attention from other operators, in place of its plugin.",
    _AT_FIRST_USE,
)
