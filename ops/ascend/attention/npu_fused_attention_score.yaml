- ops: &all >-
    npu_fused_attention_score npu_fused_attention_score_fwd npu_fused_attention_score_backward
    npu_fused_attention_score_grad
  rule: operator-not-on-chip
  source: &page "op-plugin: the page of npu_fused_attention_score in docs/zh/custom_APIs/torch_npu"
  chips: [A2, 950]

- ops: *all
  source: *page
  dtypes: {query_layer: f16}
