load("//ops:family.bzl", "op_family")

op_family(
    name = "softmax",
    deps = [
        "//ops/lib/common:headers",
        "//ops/lib/softmax:headers",
    ],
)
