filegroup(
    name = "examples",
    srcs = glob([
        "*.py",
        "plugins/*.cc",
    ]),
    visibility = ["//tests:__pkg__"],
)

# For the linter. The tests build these as their readers do, with `cardless build-op`.
[cc_library(
    name = source.replace("/", "_").removesuffix(".cc"),
    srcs = [source],
    linkstatic = True,
    deps = ["//core/plugin:sdk"],
) for source in glob(["plugins/*.cc"])]
