load("//ops:family.bzl", "op_family")

op_family(
    name = "scan",
    deps = ["//ops/lib/common:headers"],
)
