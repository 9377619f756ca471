# All that core/launch knows about x86-64: the CPU's features, the instructions
# of the precompiled kernels, and the JIT's backend.

load("//core/plugin:build_defs.bzl", "ISA_FLAGS")

package(default_visibility = ["//core/launch:__pkg__"])

cc_library(
    name = "builds",
    hdrs = ["builds.h"],
    deps = [
        "//core/launch:native_table",
        "//core/plugin:abi",
    ],
)

cc_library(
    name = "primitives",
    hdrs = ["primitives.h"],
    deps = [
        ":builds",
        "//core/launch:portable",
    ],
)

cc_library(
    name = "x86",
    srcs = ["architecture.cc"],
    deps = ["//core/launch:native_" + isa for isa in ISA_FLAGS] + [
        ":builds",
        "//core/launch:architecture",
        "//jit/x86",
    ],
)

cc_test(
    name = "x86_test",
    size = "small",
    srcs = ["architecture_test.cc"],
    deps = [
        ":builds",
        "//core/launch:architecture",
        "//core/launch:engine",
        "@googletest",
    ],
)
