- ops: npu_prompt_flash_attention npu_incre_flash_attention
  rule: operator-withdrawn
  source: "op-plugin: FlashAttentionKernelNpuOpApi.cpp"
  chips: [950]
  phrase: "Interface {op} is no longer supported on Ascend950."

- ops: npu_incre_flash_attention npu_prompt_flash_attention
  rule: operator-not-on-chip
  source: "op-plugin: the operator's page in docs/zh/custom_APIs, and its kernel's page"
  chips: [910A]

- ops: npu_prompt_flash_attention
  rule: option-not-on-chip
  source: "op-plugin: the operator's page in docs/zh/custom_APIs"
  chips: [310P]
  dtypes: {query: f16}
  without: >-
    pse_shift actual_seq_lengths actual_seq_lengths_kv quant_scale2 pre_tokens num_key_value_heads
    sparse_mode

- ops: npu_incre_flash_attention
  rule: option-not-on-chip
  source: "op-plugin: the operator's page in docs/zh/custom_APIs"
  chips: [310P]
  dtypes: {query: f16}
  without: pse_shift quant_scale2 quant_offset2

- ops: npu_prompt_flash_attention npu_incre_flash_attention
  rule: ignored-argument
  source: "op-plugin: FlashAttentionKernelNpuOpApi.cpp"
  without: padding_mask
