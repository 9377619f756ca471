load("//ops:family.bzl", "op_family")

op_family(
    name = "attention",
    deps = [
        "//ops/lib/attention:headers",
        "//ops/lib/common:headers",
    ],
)
