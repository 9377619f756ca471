load("//ops:family.bzl", "op_family")

op_family(
    name = "latent",
    deps = [
        "//ops/ascend/attention:headers",
        "//ops/ascend/kv_cache:headers",
        "//ops/ascend/normalization:headers",
        "//ops/ascend/quantization:headers",
        "//ops/ascend/rotary:headers",
        "//ops/lib/common:headers",
    ],
)
