# What the JIT compiles, and the passes that every architecture's backend shares.

package(default_visibility = ["//jit:users"])

# The precompiled kernels use only this target.
cc_library(
    name = "microkernel",
    hdrs = ["microkernel.h"],
    deps = ["//core/plugin:ir"],
)

cc_library(
    name = "ir",
    srcs = [
        "printer.cc",
        "program.cc",
    ],
    hdrs = [
        "printer.h",
        "program.h",
    ],
    deps = [
        ":microkernel",
        "//core/plugin:ir",
        "@abseil",
    ],
)

cc_library(
    name = "passes",
    srcs = [
        "register_allocator.cc",
        "schedule.cc",
    ],
    hdrs = [
        "register_allocator.h",
        "schedule.h",
    ],
    visibility = ["//jit:__subpackages__"],
    deps = [":ir"],
)

# The reference that generated code is tested against.
cc_library(
    name = "interpreter",
    testonly = True,
    srcs = ["interpreter.cc"],
    hdrs = ["interpreter.h"],
    deps = [
        ":ir",
        "//core/plugin:abi",
    ],
)

cc_test(
    name = "ir_test",
    size = "small",
    srcs = ["program_test.cc"],
    deps = [
        ":interpreter",
        ":ir",
        ":passes",
        "@abseil",
        "@googletest",
    ],
)
