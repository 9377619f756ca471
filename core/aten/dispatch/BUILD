# Binds plugins, their gradients and autocast to PyTorch's dispatcher.

load("//core/aten:build_defs.bzl", "torch_library")

torch_library(
    name = "dispatch",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    implementation_deps = [
        "//core/aten/fallback",
        "//core/aten/plugin_host",
        "//core/aten/rules",
    ],
    visibility = [
        "//core/aten:__pkg__",
        "//python:__pkg__",
    ],
    deps = [
        "//core/aten/device",
        "//core/registry",
        "@abseil",
        "@libtorch",
    ],
)
