load("//ops:family.bzl", "op_family")

op_family(
    name = "embedding",
    deps = [
        "//ops/lib/common:headers",
        "//ops/lib/indexing:headers",
        "//ops/lib/sorting:headers",
    ],
)
