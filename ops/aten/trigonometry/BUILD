load("//ops:family.bzl", "op_family")

op_family(
    name = "trigonometry",
    deps = ["//ops/lib/math:headers"],
)
