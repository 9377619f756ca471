load("//ops:family.bzl", "op_family")

op_family(
    name = "reduction",
    deps = [
        "//ops/lib/indexing:headers",
        "//ops/lib/sorting:headers",
    ],
)
