# Finds the bugs that timing hides, from the launch records.

cc_library(
    name = "sanitizer",
    srcs = glob([
        "*.cc",
        "x86/*.cc",
    ]),
    hdrs = glob(["*.h"]),
    implementation_deps = [
        "//core/launch:engine",
        "//core/launch:views",
    ],
    visibility = [
        "//core/aten/device:__pkg__",
        "//core/runtime:__pkg__",
    ],
    deps = [
        "//core/launch",
        "//core/plugin:abi",
        "//core/tools",
        "//sim",
        "@abseil",
    ],
)
