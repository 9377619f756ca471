load("//ops:family.bzl", "op_family")

op_family(
    name = "convolution",
    deps = [
        "//core/plugin:simd_memory",
        "//ops/lib/common:headers",
        "//ops/lib/matmul:headers",
    ],
)
