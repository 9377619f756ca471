load("//ops:family.bzl", "op_family")

op_family(
    name = "normalization",
    deps = [
        "//ops/lib/common:headers",
        "//ops/lib/normalization:headers",
    ],
)
