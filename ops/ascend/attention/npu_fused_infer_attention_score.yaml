- ops: npu_fused_infer_attention_score npu_fused_infer_attention_score_v2
  rule: operator-not-on-chip
  source: "op-plugin: the operator's page in docs/zh/custom_APIs, and its kernel's page"
  chips: [910A, 310P]
