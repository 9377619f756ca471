load("//ops:family.bzl", "op_family")

op_family(
    name = "embedding",
    deps = [
        "//ops/indexing:headers",
        "//ops/sorting:headers",
    ],
)
