load("//ops:family.bzl", "op_family")

op_family(
    name = "hyper_connections",
    deps = ["//ops/lib/common:headers"],
)
