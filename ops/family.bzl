"""The rules for the folders of `ops`."""

load("//core/plugin:build_defs.bzl", "cardless_plugin")

def op_headers(name, deps = []):
    """Defines the library of this package's headers.

    Any operator may use those under `ops/lib`. The others serve only the
    operators of their own namespace or vendor.

    Args:
      name: always "headers".
      deps: the `headers` of other packages that this one includes.
    """
    group = native.package_name().split("/")[1]
    native.cc_library(
        name = name,
        hdrs = native.glob(["*.h"], allow_empty = True),
        visibility = ["//ops:__subpackages__" if group == "lib" else "//ops/%s:__subpackages__" % group],
        deps = deps + ["//core/plugin:sdk"],
    )

def op_family(name, deps = []):
    """Builds each operator of this package into a shared object of its own.

    Args:
      name: the folder's name, for the filegroup of the plugins and their rules.
      deps: the `headers` of other packages that this one includes.
    """
    sources = native.glob(["*.cc"])
    op_headers(name = "headers", deps = deps)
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
        srcs = [source[:-len(".cc")] + ".so" for source in sources] +
               native.glob(["*.yaml"], allow_empty = True),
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
