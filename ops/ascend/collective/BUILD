load("//ops:family.bzl", "op_family")

op_family(
    name = "collective",
    deps = [
        "//ops/ascend/attention:headers",
        "//ops/ascend/experts:headers",
        "//ops/ascend/quantization:headers",
        "//ops/lib/common:headers",
    ],
)
