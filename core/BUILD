package_group(
    name = "simulator_users",
    packages = [
        "//core/aten",
        "//core/launch",
        "//core/registry",
        "//core/runtime",
    ],
)
