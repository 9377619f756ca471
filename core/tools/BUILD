# What all tools share: the observer through which each attaches, and the hazards
# that they report.

cc_library(
    name = "tools",
    srcs = glob(
        ["*.cc"],
        exclude = ["*_test.cc"],
    ),
    hdrs = glob(["*.h"]),
    visibility = [
        "//:libtorch_users",
        "//core/runtime:__pkg__",
        "//core/tools:__subpackages__",
        "//core/triton:__pkg__",
    ],
    deps = [
        "//sim",
        "@abseil",
    ],
)

cc_test(
    name = "tools_test",
    size = "small",
    srcs = glob(["*_test.cc"]),
    deps = [
        ":tools",
        "@googletest",
    ],
)
