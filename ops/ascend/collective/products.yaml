- ops: npu_all_gather_base_mm npu_mm_all_reduce_base npu_mm_reduce_scatter_base
  rule: operator-not-on-chip
  source: "op-plugin: the operator's page in docs/zh/custom_APIs, and its kernel's page"
  chips: [910A, 310P]
