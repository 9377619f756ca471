# Loads plugins, and knows which one serves each operator.

cc_library(
    name = "registry",
    srcs = [
        "growth.cc",
        "registry.cc",
        "shared_object.cc",
        "shared_object.h",
    ],
    hdrs = [
        "growth.h",
        "registry.h",
    ],
    implementation_deps = ["//sim:mutex"],
    linkopts = ["-ldl"],
    visibility = [
        "//core/aten/dispatch:__pkg__",
        "//core/aten/plugin_host:__pkg__",
    ],
    deps = [
        "//core/plugin:abi",
        "@abseil",
    ],
)

cc_test(
    name = "registry_test",
    size = "small",
    srcs = [
        "shared_object.h",
        "shared_object_test.cc",
    ],
    deps = [
        ":registry",
        "//sim:fuzzing",
    ],
)
