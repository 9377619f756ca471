# Times, estimates and counts launches, to answer "where does the time go?".

cc_library(
    name = "trace",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//core/aten/device:__pkg__",
        "//core/aten/profiling:__pkg__",
        "//core/runtime:__pkg__",
        "//core/tools/dry_run:__pkg__",
        "//python:__pkg__",
    ],
    deps = [
        "//core/launch",
        "//core/plugin:abi",
        "//core/tools",
        "//sim",
        "@abseil",
    ],
)
