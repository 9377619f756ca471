load("//ops:family.bzl", "op_family")

op_family(
    name = "patches",
    deps = [
        "//ops/common:headers",
        "//ops/pooling:headers",
    ],
)
