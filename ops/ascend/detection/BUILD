load("//ops:family.bzl", "op_family")

op_family(
    name = "detection",
    deps = [
        "//core/plugin:simd_memory",
        "//ops/lib/detection:headers",
    ],
)
