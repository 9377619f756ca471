load(":installation.bzl", "installation")

cc_binary(
    name = "_C.so",
    srcs = glob(["bindings/*"]),
    linkshared = True,
    deps = [
        "//core/aten",
        "//core/c10d",
        "//core/launch:engine",
        "//core/runtime",
        "//core/sanitizer",
        "//core/trace",
        "@abseil",
        "@libtorch//:python",
        "@pybind11",
    ],
)

installation(
    name = "installation",
    extension = ":_C.so",
    extension_headers = glob(["include/**"]),
    plugins = "//ops",
    sdk = "//core/plugin:installed",
    sources = [
        "_cardless_site.py",
        "cardless.pth",
    ] + glob(
        [
            "cardless/**",
            "vendors/**",
        ],
        exclude = ["**/__pycache__/**"],
    ),
    visibility = ["//tests:__subpackages__"],
)
