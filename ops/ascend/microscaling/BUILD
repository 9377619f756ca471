load("//ops:family.bzl", "op_family")

op_family(
    name = "microscaling",
    deps = [
        "//ops/ascend/quantization:headers",
        "//ops/lib/common:headers",
    ],
)
