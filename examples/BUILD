filegroup(
    name = "examples",
    srcs = glob(["*.py"]),
    visibility = ["//tests:__pkg__"],
)
