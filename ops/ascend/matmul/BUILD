load("//ops:family.bzl", "op_family")

op_family(
    name = "matmul",
    deps = ["//ops/lib/common:headers"],
)
