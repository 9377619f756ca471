load("//ops:family.bzl", "op_family")

op_family(
    name = "creation",
    deps = ["//ops/lib/common:headers"],
)
