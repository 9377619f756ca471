# All that a plugin may include: the C ABI, and the header-only SDK over it.

package(default_visibility = ["//visibility:public"])

exports_files(["exports.lds"])

# The part that the JIT shares.
cc_library(
    name = "ir",
    hdrs = [
        "dtype.h",
        "ir.h",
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
    hdrs = glob(["*.h"]),
)

cc_library(
    name = "entry",
    srcs = ["entry.cc"],
    linkstatic = True,
    deps = [":abi"],
    alwayslink = True,
)
