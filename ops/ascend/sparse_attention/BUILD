load("//ops:family.bzl", "op_family")

op_family(
    name = "sparse_attention",
    deps = [
        "//ops/ascend/attention:headers",
        "//ops/ascend/quantization:headers",
        "//ops/lib/attention:headers",
        "//ops/lib/common:headers",
        "//ops/lib/sorting:headers",
    ],
)
