load("//ops:family.bzl", "op_family")

op_family(
    name = "rearranging",
    deps = ["//ops/lib/common:headers"],
)
