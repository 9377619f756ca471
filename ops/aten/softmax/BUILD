load("//ops:family.bzl", "op_family")

op_family(
    name = "softmax",
    deps = ["//ops/lib/softmax:headers"],
)
