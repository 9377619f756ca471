- ops: npu_fusion_attention_v3
  rule: operator-withdrawn
  source: "op-plugin: FlashAttentionKernelNpuOpApi.cpp"
  chips: [950]
  phrase: Ascend950 not support

- ops: npu_fusion_attention npu_fusion_attention_v2 npu_fusion_attention_v3
  rule: operator-not-on-chip
  source: "op-plugin: the operator's page in docs/zh/custom_APIs, and its kernel's page"
  chips: [910A, 310P]

- ops: npu_fusion_attention npu_fusion_attention_v2 npu_fusion_attention_v3
  rule: ignored-argument
  source: "op-plugin: FlashAttentionKernelNpuOpApi.cpp"
  when: dropout_mask is None
  without: seed offset
