load("//ops:family.bzl", "op_family")

op_family(
    name = "pooling",
    deps = [
        "//ops/lib/common:headers",
        "//ops/lib/pooling:headers",
        "//ops/lib/resampling:headers",
    ],
)
