load("//ops:family.bzl", "op_family")

op_family(
    name = "torchvision",
    deps = [
        "//ops/lib/common:headers",
        "//ops/lib/detection:headers",
    ],
)
