# From IR to machine code. It knows nothing of tensors or the simulator.

cc_library(
    name = "jit",
    srcs = glob(
        [
            "*.cc",
            "*.h",
        ],
        exclude = [
            "*_test.cc",
            "testing.h",
        ],
    ),
    hdrs = [
        "code.h",
        "code_cache.h",
        "dot_emitter.h",
        "gemm_emitter.h",
        "printer.h",
        "program.h",
    ],
    defines = ["XBYAK_NO_EXCEPTION"],
    visibility = [
        "//core/launch:__pkg__",
    ],
    deps = [
        "//core/plugin:abi",
        "@abseil",
        "@xbyak",
    ],
)

cc_library(
    name = "testing",
    testonly = True,
    hdrs = ["testing.h"],
    visibility = ["//core/launch:__pkg__"],
)

cc_test(
    name = "jit_test",
    size = "small",
    srcs = glob(["*_test.cc"]),
    deps = [
        ":jit",
        ":testing",
        "@googletest",
    ],
)
