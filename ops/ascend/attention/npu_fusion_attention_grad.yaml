- ops: npu_fusion_attention_grad_v3
  rule: operator-withdrawn
  source: "op-plugin: FlashAttentionKernelNpuOpApi.cpp"
  chips: [950]
  phrase: Ascend950 not support

- ops: npu_fusion_attention_grad npu_fusion_attention_grad_v2 npu_fusion_attention_grad_v3
  rule: operator-not-on-chip
  source: "op-plugin: the operator's page in docs/zh/custom_APIs, and its kernel's page"
  chips: [910A, 310P]
