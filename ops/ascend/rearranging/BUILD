load("//ops:family.bzl", "op_family")

op_family(
    name = "rearranging",
    deps = [
        "//ops/ascend/quantization:headers",
        "//ops/lib/common:headers",
    ],
)
