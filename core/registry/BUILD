# Loads plugins, and knows which one serves each operator.

cc_library(
    name = "registry",
    srcs = ["registry.cc"],
    hdrs = ["registry.h"],
    linkopts = ["-ldl"],
    visibility = ["//:libtorch_users"],
    deps = [
        "//core/plugin:abi",
        "@abseil",
    ],
)
