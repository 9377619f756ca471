# The simulated machine as a device of libtorch.

load("//core/plugin:build_defs.bzl", "ISA_FLAGS")

cc_library(
    name = "sleef",
    srcs = ["sleef.cc"],
    hdrs = ["sleef.h"],
    copts = ISA_FLAGS["avx2"],
    deps = [
        "//core/plugin:ir",
        "@libtorch",
    ],
)

cc_library(
    name = "profiler",
    srcs = ["profiler.cc"],
    hdrs = ["profiler.h"],
    implementation_deps = [
        "//core/runtime",
        "//core/trace",
        "@abseil",
        "@libtorch//:kineto",
    ],
)

cc_library(
    name = "aten",
    srcs = glob(
        ["*.cc"],
        exclude = [
            "profiler.cc",
            "sleef.cc",
        ],
    ),
    hdrs = glob(["*.h"]),
    visibility = ["//:libtorch_users"],
    deps = [
        ":profiler",
        ":sleef",
        "//core/launch",
        "//core/plugin:abi",
        "//core/registry",
        "//core/runtime",
        "//core/sanitizer",
        "//core/trace",
        "//sim",
        "@abseil",
        "@libtorch",
    ],
)
