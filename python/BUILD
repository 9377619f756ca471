load("//core/aten:build_defs.bzl", "torch_library")
load(":installation.bzl", "installation")

# The probes have a target of their own, so that work on the kernels recompiles
# none of the other bindings.
cc_library(
    name = "probes",
    srcs = [
        "bindings/bindings.h",
        "bindings/probes.cc",
    ],
    implementation_deps = [
        "//core/aten/device",
        "//core/launch:engine",
        "@libtorch//:python",
        "@pybind11",
    ],
)

torch_library(
    name = "bindings",
    srcs = glob(
        ["bindings/*.cc"],
        exclude = ["bindings/probes.cc"],
    ),
    hdrs = glob(["bindings/*.h"]),
    deps = [
        ":probes",
        "//core/aten",
        "//core/aten/device",
        "//core/aten/dispatch",
        "//core/aten/graphs",
        "//core/aten/plugin_host",
        "//core/aten/rules",
        "//core/aten/triton",
        "//core/c10d",
        "//core/runtime",
        "//core/tools",
        "//core/tools/trace",
        "@abseil",
        "@libtorch//:python",
        "@pybind11",
    ],
    alwayslink = True,
)

# The core: the only file of an installation that depends on the release of PyTorch.
cc_binary(
    name = "_C.so",
    linkshared = True,
    deps = [":bindings"],
)

installation(
    name = "installation",
    extension = ":_C.so",
    extension_headers = glob(["include/**"]) + ["//core/aten:include/cardless/card.h"],
    plugins = "//ops",
    sdk = "//core/plugin:installed",
    sources = [
        "_cardless_metadata.py",
        "_cardless_site.py",
        "cardless.pth",
    ] + glob(
        [
            "cardless/**",
            "vendors/**",
        ],
        exclude = ["**/__pycache__/**"],
    ),
    visibility = ["//tests:__subpackages__"],
)
