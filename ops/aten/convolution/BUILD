load("//ops:family.bzl", "op_family")

op_family(
    name = "convolution",
    deps = [
        "//ops/lib/common:headers",
        "//ops/lib/matmul:headers",
    ],
)
