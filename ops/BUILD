# Every plugin of every family. A new file or folder is found by itself.

filegroup(
    name = "ops",
    srcs = [
        "//ops/" + family
        for family in subpackages(
            include = ["**"],
            exclude = ["lib/**"],
        )
    ],
    visibility = ["//python:__pkg__"],
)
