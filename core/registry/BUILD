# Loads plugins, and knows which one serves each operator.

cc_library(
    name = "index",
    srcs = [
        "growth.h",
        "index.cc",
    ],
    hdrs = ["index.h"],
    deps = ["//core/plugin:abi"],
)

cc_binary(
    name = "write_index",
    srcs = ["write_index.cc"],
    linkopts = ["-ldl"],
    visibility = ["//ops:__pkg__"],
    deps = [":index"],
)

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
        ":index",
        "//core/plugin:abi",
        "@abseil",
    ],
)

cc_test(
    name = "registry_test",
    size = "small",
    srcs = [
        "index_test.cc",
        "shared_object.h",
        "shared_object_test.cc",
    ],
    deps = [
        ":registry",
        "//sim:fuzzing",
    ],
)
