load("//ops:family.bzl", "op_family")

op_family(
    name = "amp",
    deps = [
        "//ops/lib/common:headers",
        "//ops/lib/indexing:headers",
    ],
)
