load("//ops:family.bzl", "op_family")

op_family(
    name = "normalization",
    deps = [
        "//ops/ascend/activation:headers",
        "//ops/lib/common:headers",
        "//ops/lib/normalization:headers",
    ],
)
