"""Lists the names of CUDA C++ that are ported by default, and how MUSA spells them.

As with the vendor's tool, other names are kept, such as `cublasSgemm`, `at::cuda` and `is_cuda`.
"""

import re

_TOOLKIT_NAMES = [
    r"(cuda|cudnn)[A-Z]\w*",  # The runtime and cuDNN: cudaMalloc
    r"(CUDART|CUDNN)\w*",  # Their macros
    r"CUDA_[CR]_\d\w+",  # Data types: CUDA_R_32F
    r"CU[a-z]\w*_st|CUuuid",  # The driver's structs: CUstream_st
    r"__(UNDEF_)?CUDA\w+|__cuda(rt)?_builtin\w+",  # The compiler's own: __CUDA_ARCH__
    r"nvSci\w+",
    r"CUDA_(API_PER_THREAD_DEFAULT_STREAM|ENABLE_DEPRECATED|IPC_HANDLE_SIZE)",
    r"CU_UUID_HAS_BEEN_DEFINED|cudnn_version",
]
_TOOLKIT_HEADERS = [
    r"cu(blas|Complex|dnn|fft|pti|rand|solver|sparse)\w*|npp(core|defs|[is](_\w+)?)?|nvblas",
    r"cuda|cudalibxt|cudart_platform|generated_cuda\w+",
    # This does not match every cuda_*.h, because projects name their own headers that way too.
    r"cuda_(\w+_(api|interop|types)|(awbarrier|pipeline)\w*|bf16|fp16|occupancy|runtime|stdint)",
]
# These also match inside a longer name, as in getCurrentCUDAStream.
_PYTORCH_NAMES = [
    r"CUDA(Stream|Guard|CachingAllocator|GeneratorImpl|ApplyUtils|GraphsUtils|Loops)",
    r"CUDA(Config|DataType|Event|Functions_inl|General|Graph|Macros|MathCompat|Utils)\.h\b",
    r"CUDA(Hooks|Sparse)\w*\.h\b",
    r"getDefaultCUDAGenerator|PhiloxCudaState|RegisterCUDADispatch|REGISTER_CUDA_DISPATCH",
    r"AT_CUDA_CHECK|TORCH_CUDABLAS_CHECK|CUDABLAS_BGEMM_ARGTYPES",
]
_EXCEPTIONS = {
    b"#ifdef CUDART_VERSION": b"#if 0",
    b"cublas_v2.h": b"mublas.h",
    b"curand_philox4x32_x.h": b"murand_philox4x32_10.h",
    b"nvfunctional": b"mtfunctional",
}
_NAME = re.compile(
    "|".join(
        [
            b"|".join(map(re.escape, _EXCEPTIONS)).decode(),
            # A toolkit name matches inside make_cudaExtent, but not inside PyTorch's
            # AT_CUDNN_CHECK.
            rf"(?<![A-Za-z\d])(?<![A-Z]_)({'|'.join(_TOOLKIT_NAMES)})",
            rf"(?<![\w.-])({'|'.join(_TOOLKIT_HEADERS)})\.h(pp)?\b",
            *_PYTORCH_NAMES,
        ]
    ).encode()
)
_SPELLINGS = [
    (re.compile(old), new)
    for old, new in {
        b"cuda": b"musa",
        b"Cuda": b"Musa",
        b"CUDA": b"MUSA",
        b"^cu": b"mu",
        b"^CU": b"MU",
        b"^nv": b"mt",
        b"Nv": b"Mt",
        b"nvtx": b"mttx",
        b"^npp": b"mtpp",
    }.items()
]


def _respell(name: bytes) -> bytes:
    for old, new in _SPELLINGS:
        name = old.sub(new, name)
    return name


def rules_for(line: bytes) -> dict[bytes, bytes]:
    """Returns each name in `line` that is ported, with its replacement."""
    names = (match[0] for match in _NAME.finditer(line))
    return {name: _EXCEPTIONS.get(name) or _respell(name) for name in names}
