- ops: npu_top_k_top_p
  rule: operator-not-on-chip
  source: "op-plugin: the operator's page in docs/zh/custom_APIs, and its kernel's page"
  chips: [910A, 310P]

- ops: npu_top_k_top_p
  source: "op-plugin: docs/zh/custom_APIs/torch_npu/torch_npu-npu_top_k_top_p.md"
  dtypes: {k: i32}
  same_dtype: {p: logits}
