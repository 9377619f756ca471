# The card as libtorch sees a device: streams, events, memory, generators and
# copies. It knows no operator that computes.

load("//core/aten:build_defs.bzl", "torch_library")

torch_library(
    name = "device",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    implementation_deps = [
        "//core/launch",
        "//core/tools",
        "//core/tools/dry_run",
        "//core/tools/sanitizer",
        "//core/tools/trace",
    ],
    visibility = [
        "//core/aten:__pkg__",
        "//core/aten/dispatch:__pkg__",
        "//core/aten/fallback:__pkg__",
        "//core/aten/graphs:__pkg__",
        "//core/aten/plugin_host:__pkg__",
        "//core/aten/rules:__pkg__",
        "//core/aten/triton:__pkg__",
        "//core/c10d:__pkg__",
        "//python:__pkg__",
    ],
    deps = [
        "//core/aten:compat",
        "//core/plugin:abi",
        "//core/runtime",
        "//sim",
        "@abseil",
        "@libtorch",
    ],
)
