# The simulated machine as a device of libtorch.

cc_library(
    name = "aten",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//:libtorch_users"],
    deps = [
        "//core/launch",
        "//core/plugin:abi",
        "//core/registry",
        "//core/runtime",
        "//sim",
        "@abseil",
        "@libtorch",
    ],
)
