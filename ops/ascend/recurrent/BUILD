load("//ops:family.bzl", "op_family")

op_family(
    name = "recurrent",
    deps = [
        "//ops/ascend/attention:headers",
        "//ops/lib/common:headers",
    ],
)
