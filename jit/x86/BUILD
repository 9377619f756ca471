# The JIT's backend for x86-64: assemblers for AVX2 and AVX-512, and emitters.

cc_library(
    name = "x86",
    srcs = glob(
        [
            "*.cc",
            "*.h",
        ],
        exclude = [
            "*_test.cc",
            "backend.h",
        ],
    ),
    hdrs = ["backend.h"],
    defines = ["XBYAK_NO_EXCEPTION"],
    visibility = ["//core/launch/x86:__pkg__"],
    deps = [
        "//core/plugin:abi",
        "//jit",
        "//jit/ir",
        "//jit/ir:microkernel",
        "//jit/ir:passes",
        "@abseil",
        "@xbyak",
    ],
)

cc_test(
    name = "x86_test",
    size = "small",
    srcs = ["emitter_test.cc"],
    deps = [
        ":x86",
        "//jit:testing",
        "//jit/ir",
        "//jit/ir:interpreter",
        "//jit/ir:microkernel",
        "@googletest",
    ],
)
