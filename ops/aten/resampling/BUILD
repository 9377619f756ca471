load("//ops:family.bzl", "op_family")

op_family(
    name = "resampling",
    deps = [
        "//ops/lib/common:headers",
        "//ops/lib/resampling:headers",
    ],
)
