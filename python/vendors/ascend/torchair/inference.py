from torch_npu.dynamo import _compiler
from torchair.npu_fx_compiler import get_npu_backend

cache_compile = _compiler.make_cache_compile(get_npu_backend)
