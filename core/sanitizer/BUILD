# Finds the bugs that timing hides, from the launch records.

cc_library(
    name = "sanitizer",
    srcs = glob(
        ["*.cc"],
        exclude = ["*_test.cc"],
    ),
    hdrs = glob(["*.h"]),
    implementation_deps = ["//core/launch:engine"],
    visibility = ["//core:simulator_users"],
    deps = [
        "//core/launch",
        "//core/plugin:abi",
        "//sim",
        "@abseil",
    ],
)

cc_test(
    name = "sanitizer_test",
    size = "small",
    srcs = glob(["*_test.cc"]),
    deps = [
        ":sanitizer",
        "@googletest",
    ],
)
