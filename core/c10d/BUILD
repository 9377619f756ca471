# The device's backend for torch.distributed.

cc_library(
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
