load("//ops:family.bzl", "op_family")

op_family(
    name = "sorting",
    deps = [
        "//ops/lib/common:headers",
        "//ops/lib/indexing:headers",
        "//ops/lib/sorting:headers",
    ],
)
