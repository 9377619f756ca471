# The gate at which calls meet the card's rules, and what a verdict does to a call.

load("//core/aten:build_defs.bzl", "torch_library")

torch_library(
    name = "rules",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    implementation_deps = [
        "//core/launch:views",
        "//core/tools",
    ],
    visibility = [
        "//core/aten/dispatch:__pkg__",
        "//core/aten/fallback:__pkg__",
        "//core/aten/plugin_host:__pkg__",
        "//core/c10d:__pkg__",
        "//python:__pkg__",
    ],
    deps = [
        "//core/aten/device",
        "@abseil",
        "@libtorch",
    ],
)
