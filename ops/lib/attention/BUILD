load("//ops:family.bzl", "op_headers")

op_headers(
    name = "headers",
    deps = [
        "//core/plugin:simd_memory",
        "//ops/lib/common:headers",
    ],
)
