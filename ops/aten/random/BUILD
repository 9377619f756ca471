load("//ops:family.bzl", "op_family")

op_family(
    name = "random",
    deps = [
        "//ops/lib/common:headers",
        "//ops/lib/random:headers",
    ],
)
