load("//ops:family.bzl", "op_family")

op_family(
    name = "matmul",
    deps = [
        "//ops/ascend/quantization:headers",
        "//ops/lib/common:headers",
    ],
)
