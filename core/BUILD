package_group(
    name = "simulator_users",
    packages = [
        "//core/aten",
        "//core/c10d",
        "//core/launch",
        "//core/runtime",
        "//core/sanitizer",
        "//core/trace",
        "//python",
    ],
)
