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

API = [
    "compile_mode.h",
    "footprint.h",
    "isa.h",
    "kernels.h",
]

cc_library(
    name = "api",
    hdrs = API,
    deps = [
        "//core/plugin:abi",
        "//sim",
        "@abseil",
    ],
)

# Only the API, so that work on the kernels recompiles nothing of libtorch's.
cc_library(
    name = "launch",
    implementation_deps = [":engine"],
    visibility = ["//core:simulator_users"],
    deps = [":api"],
)

cc_library(
    name = "engine",
    srcs = glob(
        ["**/*.cc"],
        exclude = [
            "**/*_test.cc",
            "native/*",
        ],
    ),
    hdrs = glob(
        ["**/*.h"],
        exclude = API + [
            "native.h",
            "native/*",
            "testing.h",
        ],
    ),
    visibility = ["//core:simulator_users"],
    deps = NATIVE + [
        ":api",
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
        ":engine",
        "//core/plugin:sdk",
        "//jit:testing",
        "@googletest",
    ],
)
