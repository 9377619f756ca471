# Every plugin of every family, and their index. A new file or folder is found by itself.

filegroup(
    name = "families",
    srcs = [
        "//ops/" + family
        for family in subpackages(
            include = ["**"],
            exclude = ["lib/**"],
        )
    ],
)

# The tool opens the plugins, so it is built as they are, and not as one of `tools`.
genrule(
    name = "index",
    srcs = [
        ":families",
        "//core/registry:write_index",
    ],
    outs = ["plugins.index"],
    cmd = "$${RUN_UNDER:-} $(location //core/registry:write_index) $(RULEDIR) " +
          "$$(printf '%s\\n' $(locations :families) | grep '[.]so$$') > $@",
)

filegroup(
    name = "ops",
    srcs = [
        ":families",
        ":index",
    ],
    visibility = ["//python:__pkg__"],
)
