# Replaying and updating captured launches.

load("//core/aten:build_defs.bzl", "torch_library")

torch_library(
    name = "graphs",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//python:__pkg__",
    ],
    deps = [
        "//core/aten/device",
        "@abseil",
        "@libtorch",
    ],
)
