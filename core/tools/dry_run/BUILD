# Leaves out the launches on large tensors, to answer "will it fit?".

cc_library(
    name = "dry_run",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    implementation_deps = [
        "//core/launch",
        "//core/launch:views",
        "//core/plugin:abi",
        "//core/tools/trace",
    ],
    visibility = [
        "//core/aten/device:__pkg__",
        "//core/runtime:__pkg__",
    ],
    deps = [
        "//core/tools",
        "//sim",
        "@abseil",
    ],
)
