package_group(
    name = "simulator_users",
    packages = [
        "//core/aten",
        "//core/launch",
        "//core/runtime",
        "//python",
    ],
)
