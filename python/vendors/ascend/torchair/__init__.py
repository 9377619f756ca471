"""TorchAir, the vendor's graph compiler. Here a graph's operators run one by one."""

import logging
from collections.abc import Callable
from typing import Any

from cardless._api.missing import missing
from torch_npu.dynamo._patterns import register_replacement
from torchair import ge, inference, scope
from torchair.configs.compiler_config import CompilerConfig
from torchair.npu_fx_compiler import get_compiler, get_npu_backend

__all__ = [
    "CompilerConfig",
    "dynamo_export",
    "ge",
    "get_compiler",
    "get_npu_backend",
    "inference",
    "logger",
    "patch_for_hcom",
    "register_fx_node_ge_converter",
    "register_replacement",
    "scope",
    "use_internal_format_weight",
]

logger = logging.getLogger(__name__)
dynamo_export = missing("torchair.dynamo_export", "it needs the vendor's graph engine")
use_internal_format_weight = missing(
    "torchair.use_internal_format_weight", "call torch_npu.npu_format_cast on each weight instead"
)


def register_fx_node_ge_converter(aten_op: Any) -> Callable[[Any], Any]:
    """Returns a decorator. The converter is never called, since the operator's own kernel runs."""
    return lambda converter: converter


def patch_for_hcom() -> None:
    """Has nothing to patch, since PyTorch traces collectives itself."""
