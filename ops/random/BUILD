load("//ops:family.bzl", "op_family")

op_family(
    name = "random",
    deps = ["//ops/common:headers"],
)
