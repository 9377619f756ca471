- ops: npu_apply_rotary_pos_emb
  rule: operator-not-on-chip
  source: "op-plugin: the operator's page in docs/zh/custom_APIs, and its kernel's page"
  chips: [910A, 310P]

- ops: npu_apply_rotary_pos_emb
  source: "op-plugin: docs/zh/custom_APIs/torch_npu/torch_npu-apply_rotary_pos_emb.md"
  same_dtype: {key cos sin: query}
