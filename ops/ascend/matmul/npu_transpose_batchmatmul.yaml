- ops: npu_transpose_batchmatmul
  rule: operator-not-on-chip
  source: "op-plugin: the operator's page in docs/zh/custom_APIs, and its kernel's page"
  chips: [910A, 310P]

- ops: npu_transpose_batchmatmul
  source: "op-plugin: docs/zh/custom_APIs/torch_npu/torch_npu-npu_transpose_batchmatmul.md"
  same_dtype: {weight: input}
  default: bias
  non_empty: weight
  require:
    "all(size % 16 == 0 for size in weight.shape[1:])":
      "Each of the last two sizes of `weight` has to be a multiple of 16."
    "list(perm_x1 or []) in ([], [0, 1, 2], [1, 0, 2])":
      "`perm_x1` has to be [0, 1, 2] or [1, 0, 2]."
    "list(perm_x2 or []) in ([], [0, 1, 2], [0, 2, 1])":
      "`perm_x2` has to be [0, 1, 2] or [0, 2, 1]."
    "list(perm_y or []) in ([], [1, 0, 2])":
      "`perm_y` has to be [1, 0, 2]."
