exports_files([
    "ascend_kernels.py",
    "operator_table.py",
    "rule_table.py",
])

filegroup(
    name = "action_files",
    srcs = glob(["action/*"]),
    visibility = ["//tests:__pkg__"],
)
