load("//ops:family.bzl", "op_family")

op_family(
    name = "detection",
    deps = [
        "//ops/lib/detection:headers",
    ],
)
