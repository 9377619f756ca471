load("//ops:family.bzl", "op_family")

op_family(
    name = "distance",
    deps = ["//ops/lib/common:headers"],
)
