# All that a plugin may include: the C ABI, and the header-only SDK over it.

load(":build_defs.bzl", "ISA_FLAGS")

package(default_visibility = ["//visibility:public"])

exports_files(["exports.lds"])

# What `cardless build-op` needs.
filegroup(
    name = "installed",
    srcs = glob(["**/*.h"]) + [
        "entry.cc",
        "exports.lds",
        ":isa_flags",
    ],
)

genrule(
    name = "isa_flags",
    outs = ["isa_flags.json"],
    cmd = "echo '%s' > $@" % json.encode(ISA_FLAGS.items()),
)

# The part that the JIT shares.
cc_library(
    name = "ir",
    hdrs = [
        "dtype.h",
        "ir.h",
        "simd/x86/half.h",
        "target.h",
    ],
)

cc_library(
    name = "abi",
    hdrs = ["abi.h"],
    deps = [":ir"],
)

cc_library(
    name = "sdk",
    hdrs = glob(["**/*.h"]),
)

cc_library(
    name = "entry",
    srcs = ["entry.cc"],
    linkstatic = True,
    deps = [":abi"],
    alwayslink = True,
)
