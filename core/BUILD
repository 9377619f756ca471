# The layers that may use the simulator and its launches.
package_group(
    name = "simulator_users",
    packages = [
        "//core/aten/...",
        "//core/c10d",
        "//core/launch/...",
        "//core/runtime",
        "//core/tools/...",
        "//core/triton",
        "//python",
    ],
)
