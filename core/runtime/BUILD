# The process's one simulated machine, its settings and its counters.

cc_library(
    name = "runtime",
    srcs = glob(
        ["*.cc"],
        exclude = ["*_test.cc"],
    ),
    hdrs = glob(["*.h"]),
    implementation_deps = ["//core/launch:engine"],
    visibility = ["//:libtorch_users"],
    deps = [
        "//core/launch",
        "//core/plugin:abi",
        "//core/sanitizer",
        "//core/trace",
        "//sim",
        "@abseil",
    ],
)

cc_test(
    name = "runtime_test",
    size = "small",
    srcs = glob(["*_test.cc"]),
    deps = [
        ":runtime",
        "//sim:fuzzing",
        "@googletest",
    ],
)
