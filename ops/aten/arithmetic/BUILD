load("//ops:family.bzl", "op_family")

op_family(
    name = "arithmetic",
    deps = [
        "//ops/lib/common:headers",
        "//ops/lib/indexing:headers",
    ],
)
