# The part of the JIT that is the same on every architecture: the interface of a
# backend, executable memory, and the code cache. ir/ describes what to compile,
# and x86/ is a backend. None of them knows of tensors or the simulator.

package(default_visibility = [":users"])

package_group(
    name = "users",
    packages = [
        "//core/launch/...",
        "//jit/...",
    ],
)

cc_library(
    name = "jit",
    srcs = [
        "code.cc",
        "code_cache.cc",
    ],
    hdrs = [
        "backend.h",
        "code.h",
        "code_cache.h",
    ],
    deps = [
        "//jit/ir",
        "//jit/ir:microkernel",
        "@abseil",
    ],
)

cc_library(
    name = "testing",
    testonly = True,
    hdrs = ["testing.h"],
)

cc_test(
    name = "jit_test",
    size = "small",
    srcs = ["code_cache_test.cc"],
    deps = [
        ":jit",
        "@googletest",
    ],
)
