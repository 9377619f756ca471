exports_files([
    ".clang-tidy",
    "pyproject.toml",
])

# The layers that may include libtorch's headers.
package_group(
    name = "libtorch_users",
    packages = [
        "//core/aten/...",
        "//core/c10d",
        "//python",
    ],
)

# Tests compare its listings and tables with the product.
filegroup(
    name = "manual",
    srcs = glob(["docs/*.md"]),
    visibility = ["//tests:__pkg__"],
)
