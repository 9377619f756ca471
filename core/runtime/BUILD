# The process's one simulated machine, its settings and its counters.

cc_library(
    name = "runtime",
    srcs = glob(
        ["*.cc"],
        exclude = ["*_test.cc"],
    ),
    hdrs = glob(["*.h"]),
    implementation_deps = [
        "//core/launch:engine",
        "//core/tools",
        "//core/tools/dry_run",
        "//core/tools/sanitizer",
        "//core/tools/trace",
    ],
    visibility = ["//:libtorch_users"],
    deps = [
        "//core/launch",
        "//core/plugin:abi",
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
