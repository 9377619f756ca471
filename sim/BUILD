# The simulated machine. It knows nothing of PyTorch, plugins or the JIT.

cc_library(
    name = "mutex",
    hdrs = ["mutex.h"],
    visibility = ["//core:__subpackages__"],
    deps = ["@abseil"],
)

cc_library(
    name = "sim",
    srcs = glob(
        [
            "*.cc",
            "vendors/*.cc",
            "x86/*.cc",
        ],
        exclude = ["*_test.cc"],
    ),
    hdrs = glob(
        ["*.h"],
        exclude = [
            "fuzzing.h",
            "mutex.h",
        ],
    ),
    linkopts = ["-pthread"],
    visibility = ["//core:simulator_users"],
    deps = [
        ":mutex",
        "@abseil",
    ],
    # Nothing refers to a vendor's file, which registers itself.
    alwayslink = True,
)

cc_library(
    name = "fuzzing",
    testonly = True,
    hdrs = ["fuzzing.h"],
    visibility = ["//core:__subpackages__"],
    deps = [
        "@abseil",
        "@googletest",
    ],
)

cc_test(
    name = "sim_test",
    size = "small",
    srcs = glob(["*_test.cc"]),
    deps = [
        ":fuzzing",
        ":sim",
        "@googletest",
    ],
)
