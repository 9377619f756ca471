exports_files([
    "ascend_kernels.py",
    "operator_table.py",
    "rule_table.py",
])

filegroup(
    name = "benchmark_files",
    srcs = glob(["benchmark/**/*.py"]),
    visibility = ["//tests:__pkg__"],
)

filegroup(
    name = "action_files",
    srcs = glob(["action/*"]),
    visibility = ["//tests:__pkg__"],
)
