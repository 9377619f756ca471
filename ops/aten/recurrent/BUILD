load("//ops:family.bzl", "op_family")

op_family(
    name = "recurrent",
    deps = [
        "//core/plugin:simd_memory",
        "//ops/lib/common:headers",
    ],
)
