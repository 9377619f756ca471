load("//ops:family.bzl", "op_family")

op_family(
    name = "quantization",
    deps = [
        "//core/plugin:simd_memory",
        "//ops/lib/activation:headers",
        "//ops/lib/common:headers",
    ],
)
