exports_files([
    "ascend_kernels.py",
    "operator_table.py",
    "rule_table.py",
])
