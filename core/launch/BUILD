# The loops around kernels: from a plugin's formula or function to a Kernel.

load("//core/plugin:build_defs.bzl", "cc_library_per_isa")

cc_library(
    name = "native_table",
    hdrs = ["native.h"],
    deps = [
        "//core/plugin:abi",
        "//jit",
    ],
)

NATIVE = cc_library_per_isa(
    name = "native",
    srcs = glob(["native/*"]),
    linkstatic = True,
    deps = [
        ":native_table",
        "//core/plugin:sdk",
    ],
)

cc_library(
    name = "launch",
    srcs = glob(
        ["**/*.cc"],
        exclude = [
            "**/*_test.cc",
            "native/*",
        ],
    ),
    hdrs = glob(
        ["**/*.h"],
        exclude = [
            "native.h",
            "native/*",
            "testing.h",
        ],
    ),
    visibility = ["//core:simulator_users"],
    deps = NATIVE + [
        ":native_table",
        "//core/plugin:abi",
        "//jit",
        "//sim",
        "@abseil",
    ],
)

cc_test(
    name = "launch_test",
    size = "small",
    srcs = glob(["**/*_test.cc"]) + ["testing.h"],
    deps = [
        ":launch",
        "//core/plugin:sdk",
        "//jit:testing",
        "@googletest",
    ],
)
