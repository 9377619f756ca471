# Answers "will it fit?" and "where does the time go?" from the launch records.

cc_library(
    name = "trace",
    srcs = glob(
        ["*.cc"],
        exclude = ["*_test.cc"],
    ),
    hdrs = glob(["*.h"]),
    visibility = ["//core:simulator_users"],
    deps = [
        "//core/launch",
        "//core/plugin:abi",
        "//core/sanitizer",
        "//sim",
        "@abseil",
    ],
)
