- ops: npu_add_quant_matmul npu_add_quant_matmul_ npu_add_quant_gmm npu_add_quant_gmm_
  rule: operator-not-on-chip
  source: &page "op-plugin: the page of npu_add_quant_matmul_"
  chips: [910A, 310P, A2]

- ops: npu_grouped_matmul_add npu_grouped_matmul_add_
  rule: operator-not-on-chip
  source: &docs "torch_npu: the docstring of npu_grouped_matmul_add"
  chips: [910A, 310P]

- ops: npu_add_quant_matmul npu_add_quant_matmul_ npu_add_quant_gmm npu_add_quant_gmm_
  source: *page
  dtypes: {self: f32}
  ranks: {x1 x2: 2}

- ops: npu_grouped_matmul_add npu_grouped_matmul_add_
  source: *docs
  dtypes: {x: f16 bf16, group_list: i64}
  default: transpose_x transpose_weight
  require:
    "group_list.shape[0] <= 1024": "`group_list` may have at most 1024 entries."

- ops: npu_grouped_matmul_add npu_grouped_matmul_add_
  source: "op-plugin: op_plugin/ops/opapi/GroupedMatmulAddNpuOpApi.cpp"
  chips: [A2]
  require:
    "not group_list_type":
      "This chip reads `group_list` as running totals, whatever `group_list_type` says."
