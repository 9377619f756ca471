load("//ops:family.bzl", "op_family")

op_family(
    name = "sorting",
    deps = ["//ops/lib/common:headers"],
)
