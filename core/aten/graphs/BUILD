# Replaying and updating captured launches.

cc_library(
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
