# The card's launches in the traces of torch.profiler.

cc_library(
    name = "profiling",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    implementation_deps = [
        "//core/aten:compat",
        "//core/runtime",
        "//core/tools",
        "//core/tools/trace",
        "@abseil",
        "@libtorch//:kineto",
    ],
    visibility = [
        "//core/aten:__pkg__",
    ],
)
