# Runs Triton's IR (TTIR). docs/architecture.md describes the stages.

load("//core/plugin:build_defs.bzl", "cc_library_per_isa")

API = [
    "call.h",
    "description.h",
    "kernel.h",
]

cc_library(
    name = "function_headers",
    hdrs = [
        "function_code.h",
        "functions.h",
    ],
    deps = ["//core/plugin:sdk"],
)

FUNCTION_BUILDS = cc_library_per_isa(
    name = "functions",
    srcs = ["functions.cc"],
    linkstatic = True,
    deps = [":function_headers"],
)

cc_library(
    name = "triton",
    srcs = glob(
        [
            "*.cc",
            "*.h",
            "x86/*.cc",
        ],
        exclude = API + [
            "*_test.cc",
            "function*",
        ],
    ),
    hdrs = API,
    implementation_deps = FUNCTION_BUILDS + [
        ":function_headers",
        "//core/launch:engine",
        "//core/tools",
    ],
    visibility = ["//core/aten/triton:__pkg__"],
    deps = [
        "//core/launch",
        "//core/plugin:abi",
        "//sim",
        "@abseil",
    ],
)

cc_test(
    name = "triton_test",
    size = "small",
    srcs = ["kernel_test.cc"],
    data = ["sample.mlir"],
    deps = [
        ":triton",
        "//core/launch:engine",
        "//sim:fuzzing",
        "@googletest",
    ],
)
