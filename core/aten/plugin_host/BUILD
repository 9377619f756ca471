# The host's side of the plugin ABI: it runs a plan, and provides its services.

load("//core/aten:build_defs.bzl", "torch_library")
load("//core/plugin:build_defs.bzl", "ISA_FLAGS")

[cc_library(
    name = "sleef_" + isa,
    srcs = ["x86/sleef.cc"],
    hdrs = ["sleef.h"],
    copts = ISA_FLAGS[isa],
    deps = [
        "//core/plugin:sdk",
        "@libtorch",
    ],
) for isa in [
    "avx2",
    "avx512",
]]

torch_library(
    name = "plugin_host",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    implementation_deps = [
        ":sleef_avx2",
        ":sleef_avx512",
        "//core/aten/fallback",
        "//core/aten/rules",
        "//core/launch",
        "//core/tools",
    ],
    visibility = [
        "//core/aten/dispatch:__pkg__",
        "//core/aten/triton:__pkg__",
        "//python:__pkg__",
    ],
    deps = [
        "//core/aten/device",
        "//core/registry",
        "@abseil",
        "@libtorch",
    ],
)
