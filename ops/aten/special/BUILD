load("//ops:family.bzl", "op_family")

op_family(
    name = "special",
    deps = ["//ops/lib/math:headers"],
)
