load("//ops:family.bzl", "op_family")

op_family(
    name = "experts",
    deps = [
        "//ops/ascend/attention:headers",
        "//ops/ascend/quantization:headers",
        "//ops/lib/common:headers",
        "//ops/lib/sorting:headers",
    ],
)
