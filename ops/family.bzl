"""A family of operators: a folder whose every .cc file is one plugin."""

load("//core/plugin:build_defs.bzl", "cardless_plugin")

def op_family(name, deps = []):
    """Builds each operator of this package into a shared object of its own.

    Args:
      name: the folder's name, for the filegroup of those.
      deps: the `headers` of other families that this one includes.
    """
    sources = native.glob(["*.cc"])
    native.cc_library(
        name = "headers",
        hdrs = native.glob(["*.h"], allow_empty = True),
        visibility = ["//ops:__subpackages__"],
        deps = deps + ["//core/plugin:sdk"],
    )
    for source in sources:
        cardless_plugin(
            name = source[:-len(".cc")] + "_op",
            file = source[:-len(".cc")] + ".so",
            src = source,
            tags = ["no-tidy"],
            deps = [":headers"],
        )
    native.filegroup(
        name = name,
        srcs = [source[:-len(".cc")] + ".so" for source in sources],
        visibility = ["//ops:__pkg__"],
    )

    # clang-tidy spends its time on the SDK, so it reads a family as one file.
    lines = [
        line
        for index, source in enumerate(sources)
        for line in [
            "#define CARDLESS_ENTRY entry_%d" % index,
            '#include "%s/%s"  // NOLINT(bugprone-suspicious-include)' % (native.package_name(), source),
            "#undef CARDLESS_ENTRY",
        ]
    ]
    native.genrule(
        name = "unity_source",
        outs = ["unity.cc"],
        cmd = "cat > $@ <<'END'\n%s\nEND" % "\n".join(lines),
    )
    native.cc_library(
        name = "unity",
        srcs = ["unity.cc"],
        textual_hdrs = sources,
        copts = ["-march=x86-64-v3"],
        tags = ["manual"],
        deps = [":headers"],
    )
