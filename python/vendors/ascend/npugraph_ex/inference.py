from npugraph_ex.npu_fx_compiler import get_npu_backend
from torch_npu.dynamo import _compiler

cache_compile = _compiler.make_cache_compile(get_npu_backend)
