# All that a plugin may include: the C ABI, and the header-only SDK over it.
#
# The headers in this folder are the SDK's interface. simd/ is the portable SIMD
# layer, with a folder for each architecture. internal/ holds helpers that the
# SDK and the built-in operators use, and that may change in any release.

load(":build_defs.bzl", "ISA_FLAGS")

package(default_visibility = ["//visibility:public"])

exports_files(["exports.lds"])

# The files that are installed for `cardless build-op`.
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

# The dtypes and opcodes, which the JIT uses too.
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

cc_test(
    name = "portable_test",
    size = "small",
    srcs = ["simd/portable_test.cc"],
    deps = [
        ":sdk",
        "@googletest",
    ],
)

cc_test(
    name = "entry_test",
    size = "small",
    srcs = ["entry_test.cc"],
    deps = [
        ":abi",
        ":entry",
        "@googletest",
    ],
)
