# Running an operator on PyTorch's CPU kernel, where no plugin serves it.

load("//core/aten:build_defs.bzl", "torch_library")

torch_library(
    name = "fallback",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    implementation_deps = [
        "//core/aten/rules",
    ],
    visibility = [
        "//core/aten:__pkg__",
        "//core/aten/dispatch:__pkg__",
        "//core/aten/plugin_host:__pkg__",
    ],
    deps = [
        "//core/aten/device",
        "@abseil",
        "@libtorch",
    ],
)
