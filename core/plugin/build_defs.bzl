"""Rules that compile one source for each ISA, and link the results into a plugin."""

# The lowest ISA has to come first. The linker keeps the first copy that it meets
# of an inline function from the standard library, and every CPU has to run it.
# target.h names the same ISAs, and entry.cc chooses among them.
ISA_FLAGS = {
    "baseline": ["-march=x86-64"],
    "avx2": ["-march=x86-64-v3"],
    "avx512": ["-march=x86-64-v4"],
}

def cc_library_per_isa(name, copts = [], **kwargs):
    """Defines NAME_ISA for each ISA.

    Args:
      name: the prefix of the libraries' names.
      copts: compiler flags in addition to the ISA's.
      **kwargs: passed to cc_library.

    Returns:
      The libraries' labels, in link order.
    """
    tags = kwargs.pop("tags", [])
    for isa, flags in ISA_FLAGS.items():
        native.cc_library(
            name = "%s_%s" % (name, isa),
            copts = copts + flags + ["-fvect-cost-model=dynamic"],
            tags = tags + ([] if isa == "avx2" or "no-tidy" in tags else ["no-tidy"]),
            **kwargs
        )
    return [":%s_%s" % (name, isa) for isa in ISA_FLAGS]

def cardless_plugin(name, file, src, deps = [], tags = [], **kwargs):
    """Defines an operator's shared object.

    Args:
      name: the prefix of its libraries' names.
      file: the name of the shared object, which ends in .so.
      src: the plugin's only source file.
      deps: header-only libraries in addition to the SDK.
      tags: the tags of the libraries that compile `src`.
      **kwargs: passed to each rule.
    """
    builds = cc_library_per_isa(
        name = name,
        srcs = [src],
        deps = deps + ["//core/plugin:sdk"],
        linkstatic = True,
        alwayslink = True,
        tags = tags,
        **kwargs
    )
    native.cc_binary(
        name = file,
        linkshared = True,
        linkopts = [
            "-Wl,--no-undefined,--as-needed",
            "-Wl,--version-script=$(location //core/plugin:exports.lds)",
        ],
        deps = ["//core/plugin:entry", "//core/plugin:exports.lds"] + builds,
        **kwargs
    )
