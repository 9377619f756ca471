load("//ops:family.bzl", "op_family")

op_family(
    name = "collective",
    deps = ["//ops/lib/common:headers"],
)
