- ops: npu_transpose_batchmatmul
  rule: operator-not-on-chip
  source: "op-plugin: the operator's page in docs/zh/custom_APIs, and its kernel's page"
  chips: [910A, 310P]

- ops: npu_transpose_batchmatmul
  source: "op-plugin: docs/zh/custom_APIs/torch_npu/torch_npu-npu_transpose_batchmatmul.md"
  default: bias
  non_empty: weight

- ops: npu_transpose_batchmatmul
  source: &aclnn "ops-nn: matmul/transpose_batch_mat_mul/op_api/aclnn_transpose_batch_mat_mul.cpp"
  same_dtype: {weight: input}
  require:
    "list(perm_x1 or []) in ([], [0, 1, 2], [1, 0, 2])":
      "`perm_x1` has to be [0, 1, 2] or [1, 0, 2]."
    "list(perm_x2 or []) in ([], [0, 1, 2], [0, 2, 1])":
      "`perm_x2` has to be [0, 1, 2] or [0, 2, 1]."
    "list(perm_y or []) in ([], [1, 0, 2])": "`perm_y` has to be [1, 0, 2]."
    "weight.shape[0] % batch_split_factor == 0":
      "`batch_split_factor` has to divide the first size of `weight`."
    "scale is None or batch_split_factor in (None, 1)":
      "With `scale`, `batch_split_factor` has to be 1."
    "not input.format": "`input` may not have an internal format."
    "not weight.format or (weight.dtype in (f16, bf16) and 1 not in weight.shape[1:])":
      "A `weight` in FRACTAL_NZ has to be float16 or bfloat16, with more than one row and column."

- ops: npu_transpose_batchmatmul
  source: *aclnn
  chips: [A2]
  let:
    swaps_input: "list(perm_x1 or []) == [1, 0, 2]"
    swaps_weight: "list(perm_x2 or []) == [0, 2, 1]"
    is_plain: "scale is None and batch_split_factor in (None, 1)"
  require:
    "max(weight.shape[0], weight.shape[1 if swaps_weight else 2]) < 65536":
      "`weight` needs fewer than 65536 matrices, of fewer than 65536 columns."
    "swaps_input or input.shape[2] < 65536": "The last size of `input` has to be below 65536."
    "not swaps_input or is_plain or input.shape[1] * input.shape[2] < 65536":
      "With `scale` or `batch_split_factor`, the last two sizes of `input` need a product below
      65536."
    "not swaps_weight or (swaps_input and is_plain)":
      "A `perm_x2` of [0, 2, 1] needs a `perm_x1` of [1, 0, 2], and no `scale` or
      `batch_split_factor`."

- ops: npu_transpose_batchmatmul
  source: "ops-nn: matmul/transpose_batch_mat_mul/README.md"
  when: "scale is not None"
  dtypes: {input: f16}

- ops: npu_transpose_quant_batchmatmul
  rule: operator-not-on-chip
  source: &page "op-plugin: the page of npu_transpose_quant_batchmatmul"
  chips: [910A, 310P, A2]

- ops: npu_transpose_quant_batchmatmul
  source: *page
  default: bias
  require:
    "list(perm_x1 or []) in ([], [1, 0, 2])": "`perm_x1` has to be [1, 0, 2]."
    "list(perm_x2 or []) in ([], [0, 1, 2], [0, 2, 1])":
      "`perm_x2` has to be [0, 1, 2] or [0, 2, 1]."
    "list(perm_y or []) in ([], [1, 0, 2])": "`perm_y` has to be [1, 0, 2]."
    "x1.dtype != i8 or x1_dtype": "`x1` has to be float8 or hifloat8."
    "x2.dtype != i8 or x2_dtype": "`x2` has to be float8 or hifloat8."
    "x2_scale.ndim != 4 or x1.shape[-1] % 64 == 0":
      "With MX scales, the last size of `x1` has to be a multiple of 64."
