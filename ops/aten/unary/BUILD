load("//ops:family.bzl", "op_family")

op_family(
    name = "unary",
    deps = ["//ops/lib/math:headers"],
)
