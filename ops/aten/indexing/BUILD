load("//ops:family.bzl", "op_family")

op_family(
    name = "indexing",
    deps = [
        "//ops/lib/common:headers",
        "//ops/lib/indexing:headers",
    ],
)
