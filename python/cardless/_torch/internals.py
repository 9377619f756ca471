"""The private names of PyTorch that cardless uses.

Only modules that `import torch` loads anyway belong here. See `compiler_internals` for the others.
"""

import functools
import importlib
from collections.abc import Callable
from types import ModuleType
from typing import Any

import torch
from torch._C import DisableTorchFunction, DispatchKey, DispatchKeySet
from torch._C._distributed_c10d import PrefixStore, Store, TCPStore
from torch._C._profiler import _ExperimentalConfig as ProfilerConfig
from torch._ops import OpOverload, OpOverloadPacket
from torch._ops import _OpNamespace as OpNamespace
from torch._subclasses import fake_impls
from torch._subclasses.fake_tensor import DynamicOutputShapeException, FakeTensor, FakeTensorMode
from torch._subclasses.functional_tensor import FunctionalTensorMode
from torch.nn.modules.utils import _pair as pair
from torch.utils._mode_utils import no_dispatch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._python_dispatch import _disable_current_modes as disable_current_modes
from torch.utils._python_dispatch import _get_current_dispatch_mode as current_dispatch_mode
from torch.utils._python_dispatch import _pop_mode as pop_mode
from torch.utils._python_dispatch import _push_mode as push_mode
from torch.utils._pytree import tree_flatten, tree_leaves, tree_map, tree_map_only, tree_unflatten

from cardless._torch import version

__all__ = [
    "DisableTorchFunction",
    "DispatchKey",
    "DispatchKeySet",
    "DynamicOutputShapeException",
    "FakeTensor",
    "FakeTensorMode",
    "FunctionalTensorMode",
    "OpNamespace",
    "OpOverload",
    "OpOverloadPacket",
    "PrefixStore",
    "ProfilerConfig",
    "Store",
    "TCPStore",
    "TorchDispatchMode",
    "current_dispatch_mode",
    "disable_current_modes",
    "fake_impls",
    "no_dispatch",
    "pair",
    "pop_mode",
    "push_mode",
    "tree_flatten",
    "tree_leaves",
    "tree_map",
    "tree_map_only",
    "tree_unflatten",
]

# The out-of-tree device.
PRIVATE_USE_1 = int(torch._C._autograd.DeviceType.PrivateUse1.value)
IS_CUDA_BUILD = torch._C._has_cuda
DEFAULT_LINALG_BACKEND = torch._C._LinalgBackend.Default
ProcessGroupBackend = torch._C._distributed_c10d.Backend
LegacyStorage = torch.storage._LegacyStorage
autocast_tree = torch.amp.autocast_mode._cast
backend_name = torch._C._get_privateuse1_backend_name
register_device_module: Callable[[str, ModuleType], None] = torch._register_device_module
storage_from_pointer = torch._C._construct_storage_from_data_pointer
parse_to_arguments = torch._C._nn._parse_to

# The dispatcher.
ExcludeDispatchKeyGuard = torch._C._ExcludeDispatchKeyGuard
all_overload_names = torch._C._dispatch_get_all_op_names
has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
get_schema = torch._C._get_schema
parse_dispatch_key = torch._C._dispatch_key_parse
parse_schema = torch._C.parse_schema
schemas_of = torch._C._jit_get_schemas_for_operator

# Autograd and the profiler.
autograd_sequence_number = torch._C._autograd._get_sequence_nr
disabled_torch_function: Any = torch._C._disabled_torch_function_impl
current_autograd_node = torch._C._current_autograd_node
is_profiler_enabled = torch._C._autograd._profiler_enabled


@functools.cache
def aten_kernel(overload: str, key: str) -> Callable[..., Any]:
    """Returns the kernel that an overload, such as "lstm.input", has at one dispatch key."""
    name, _, variant = overload.partition(".")
    operator = getattr(getattr(torch.ops.aten, name), variant or "default")
    return functools.partial(operator._op_dk, getattr(DispatchKey, key))


def is_in_backward() -> bool:
    """Returns whether this thread is running a backward pass."""
    return torch._C._current_graph_task_id() != -1


def is_fake_mode_active() -> bool:
    """Returns whether this thread's operators run on fake tensors, which have no values."""
    return bool(torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.FAKE))


def typical_value(node: Any, unknown: int) -> Any:
    """Evaluates a symbolic number's node, with `unknown` for each symbol that depends on data."""
    if version.since("2.12"):
        return node.shape_env.optimization_hint(node.expr, fallback=unknown)
    known = node.expr.xreplace(node.shape_env.var_to_val)
    return node.pytype(known.subs(dict.fromkeys(known.free_symbols, unknown)))


def prepare_dispatch_mode() -> None:
    """Imports Dynamo, which a dispatch mode's first call would otherwise do.

    Old releases cannot import it while `__torch_function__` is disabled.
    """
    importlib.import_module("torch._dynamo")


def hide_from_dynamo(function: Callable[..., Any]) -> None:
    """Stops Dynamo from tracing `function` and its callees, without importing Dynamo."""
    frames = torch._C._dynamo.eval_frame
    skip = frames._FrameAction.SKIP
    frames.set_code_exec_strategy(function.__code__, frames._FrameExecStrategy(skip, skip))


def define_new(library: torch.library.Library, schema: str) -> None:
    """Defines an operator that nothing has looked up yet.

    `Library.define` first looks it up, and that failure takes several times as long as the rest.
    """
    inner: Any = library.m
    inner.define(schema, "", ())


def name_process_group(group_id: str, name: str) -> None:
    """Lets functional collectives find the process group `group_id` under `name` too."""
    c10d: Any = torch._C._distributed_c10d
    group = c10d._resolve_process_group(group_id)
    c10d._unregister_process_group(name)
    c10d._register_process_group(name, group)


def has_triton_package() -> bool:
    return bool(importlib.import_module("torch.utils._triton").has_triton_package())


def wrapper_like(subclass: Any, tensor: torch.Tensor, dtype: torch.dtype) -> Any:
    """Returns an instance of a tensor subclass with the layout of `tensor`, and no memory."""
    layout = tensor.shape, tensor.stride(), tensor.storage_offset()
    return subclass._make_wrapper_subclass(subclass, *layout, dtype=dtype, device=tensor.device)


def has_map_location() -> bool:
    """Returns whether the `torch.load` that is under way was given a `map_location`."""
    return torch.serialization._serialization_tls.map_location is not None
