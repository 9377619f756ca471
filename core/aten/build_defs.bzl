"""The rule for C++ that includes libtorch's headers."""

def torch_library(name, srcs, **kwargs):
    """Defines a cc_library that is compiled as one translation unit.

    Parsing libtorch's headers takes most of each file's time, and this code is compiled again for
    every release of PyTorch. The files of one library therefore may not define the same private
    name. clang-tidy still reads each file alone, which shows that each has its own includes.

    Args:
      name: The library.
      srcs: Its .cc files.
      **kwargs: Passed to cc_library.
    """
    includes = ['#include "%s/%s"' % (native.package_name(), source) for source in srcs]
    native.genrule(
        name = name + "_unity",
        outs = [name + "_unity.cc"],
        cmd = "cat > $@ <<'END'\n%s\nEND" % "\n".join(includes),
    )
    native.cc_library(
        name = name,
        srcs = [name + "_unity.cc"],
        textual_hdrs = srcs,
        # .bazelrc explains these flags, but cannot match a generated file by its folder.
        copts = ["-fno-tree-slp-vectorize", "-fno-plt"],
        tags = ["tidy-textual-hdrs"],
        **kwargs
    )
