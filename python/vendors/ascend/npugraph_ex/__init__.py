"""The vendor's backend that captures compiled graphs, and replays them."""

import logging

from npugraph_ex import inference, scope
from npugraph_ex.configs.compiler_config import CompilerConfig
from npugraph_ex.npu_fx_compiler import compile_fx, get_compiler, get_npu_backend
from torch_npu.dynamo._patterns import register_replacement

__all__ = [
    "CompilerConfig",
    "compile_fx",
    "get_compiler",
    "get_npu_backend",
    "inference",
    "logger",
    "register_replacement",
    "scope",
]

logger = logging.getLogger(__name__)
