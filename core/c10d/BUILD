# The device's backend for torch.distributed.

load("//core/aten:build_defs.bzl", "torch_library")

torch_library(
    name = "c10d",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//python:__pkg__"],
    deps = [
        "//core/aten/device",
        "//core/aten/rules",
        "//core/tools",
        "//sim",
        "@abseil",
        "@libtorch",
    ],
)
