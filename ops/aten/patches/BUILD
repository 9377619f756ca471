load("//ops:family.bzl", "op_family")

op_family(
    name = "patches",
    deps = [
        "//ops/lib/common:headers",
        "//ops/lib/pooling:headers",
    ],
)
