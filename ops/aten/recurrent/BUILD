load("//ops:family.bzl", "op_family")

op_family(
    name = "recurrent",
    deps = [
        "//ops/lib/common:headers",
    ],
)
