load("//ops:family.bzl", "op_family")

op_family(
    name = "optimizer",
    deps = ["//ops/lib/common:headers"],
)
