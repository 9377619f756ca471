load("//ops:family.bzl", "op_family")

op_family(
    name = "kv_cache",
    deps = [
        "//ops/ascend/normalization:headers",
        "//ops/ascend/rotary:headers",
        "//ops/lib/common:headers",
    ],
)
