load("//ops:family.bzl", "op_family")

op_family(
    name = "quantization",
    deps = [
        "//ops/lib/activation:headers",
        "//ops/lib/common:headers",
    ],
)
