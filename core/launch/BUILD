# Turns a plugin's formula or function into a kernel that the simulator runs.
#
# native/ holds the precompiled kernels, matrix/ the GEMM engine, and fusion/ the
# fusion of queued launches. Only x86/ knows an architecture.

load("//core/plugin:build_defs.bzl", "cc_library_per_isa")

cc_library(
    name = "native_table",
    hdrs = ["native.h"],
    visibility = ["//core/launch/x86:__pkg__"],
    deps = [
        "//core/plugin:abi",
        "//jit/ir:microkernel",
    ],
)

cc_library(
    name = "portable",
    hdrs = ["native/portable.h"],
    visibility = ["//core/launch/x86:__pkg__"],
    deps = ["//core/plugin:sdk"],
)

cc_library(
    name = "native_headers",
    hdrs = [
        "native/convert.h",
        "native/gemm.h",
        "native/philox.h",
        "native/primitives.h",
        "native/transpose.h",
    ],
    deps = [
        ":native_table",
        ":portable",
        "//core/launch/x86:primitives",
        "//core/plugin:sdk",
    ],
)

cc_library_per_isa(
    name = "native",
    srcs = ["native/native.cc"],
    linkstatic = True,
    visibility = ["//core/launch/x86:__pkg__"],
    deps = [":native_headers"],
)

# What each architecture's package implements.
cc_library(
    name = "architecture",
    hdrs = ["architecture.h"],
    visibility = ["//core/launch/x86:__pkg__"],
    deps = [
        ":api",
        ":native_table",
        "//jit",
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

# This target exposes only the API, so that a change to the kernels recompiles no
# file that includes libtorch.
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
            "views.cc",
        ],
    ),
    hdrs = glob(
        ["**/*.h"],
        exclude = API + [
            "architecture.h",
            "native.h",
            "native/*",
            "testing.h",
            "views.h",
        ],
    ),
    visibility = ["//core:simulator_users"],
    deps = [
        ":api",
        ":architecture",
        ":native_table",
        "//core/launch/x86",
        "//core/plugin:abi",
        "//jit",
        "//jit/ir",
        "//jit/ir:microkernel",
        "//sim",
        "@abseil",
    ],
)

cc_library(
    name = "views",
    srcs = ["views.cc"],
    hdrs = ["views.h"],
    visibility = ["//core:simulator_users"],
    deps = [
        ":api",
        "@abseil",
    ],
)

cc_test(
    name = "views_test",
    size = "small",
    srcs = ["views_test.cc"],
    deps = [
        ":views",
        "@googletest",
    ],
)

cc_test(
    name = "launch_test",
    size = "small",
    srcs = [
        "kernels_test.cc",
        "matrix/contraction_test.cc",
        "testing.h",
    ],
    deps = [
        ":engine",
        "//core/plugin:sdk",
        "//jit:testing",
        "@googletest",
    ],
)

cc_test(
    name = "portable_test",
    size = "small",
    srcs = ["native/portable_test.cc"],
    deps = [
        ":native_headers",
        "@googletest",
    ],
)
