load("//ops:family.bzl", "op_family")

op_family(
    name = "loss",
    deps = ["//ops/lib/common:headers"],
)
