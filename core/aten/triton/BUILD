# Launches Triton kernels on PyTorch's tensors.

cc_library(
    name = "triton",
    srcs = ["launcher.cc"],
    hdrs = ["launcher.h"],
    implementation_deps = [
        "//core/aten/device",
        "//core/aten/plugin_host",
        "//core/launch",
    ],
    visibility = ["//python:__pkg__"],
    deps = [
        "//core/runtime",
        "//core/triton",
        "@abseil",
        "@libtorch",
    ],
)
