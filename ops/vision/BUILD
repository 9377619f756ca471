load("//ops:family.bzl", "op_family")

# torchvision defines these operators, their gradients and their shapes.
op_family(
    name = "vision",
    deps = ["//ops/detection:headers"],
)
