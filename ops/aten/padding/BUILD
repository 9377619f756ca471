load("//ops:family.bzl", "op_family")

op_family(
    name = "padding",
    deps = ["//ops/lib/resampling:headers"],
)
