# The simulated machine as a device of libtorch. Each subsystem is a folder with
# one target, whose visibility names the subsystems above it.

exports_files(
    ["include/cardless/card.h"],
    visibility = ["//python:__pkg__"],
)

cc_library(
    name = "compat",
    hdrs = [
        "compat.h",
        "include/cardless/card.h",
    ],
    visibility = ["//:libtorch_users"],
    deps = ["@libtorch"],
)

cc_library(
    name = "aten",
    srcs = ["registration.cc"],
    hdrs = ["registration.h"],
    implementation_deps = [
        "//core/aten/device",
        "//core/aten/dispatch",
        "//core/aten/fallback",
        "//core/aten/profiling",
        "@libtorch",
    ],
    visibility = ["//python:__pkg__"],
)
