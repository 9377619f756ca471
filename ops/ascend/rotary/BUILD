load("//ops:family.bzl", "op_family")

op_family(
    name = "rotary",
    deps = ["//ops/lib/common:headers"],
)
