- ops: &both npu_fused_floyd_attention npu_fused_floyd_attention_backward
  rule: operator-not-on-chip
  source: &page "op-plugin: docs/zh/custom_APIs/torch_npu/torch_npu-npu_fused_floyd_attention.md"
  chips: [910A, 310P, 950]

- ops: *both
  source: *page
  dtypes: {query_ik: f16 bf16}

- ops: *both
  rule: option-not-on-chip
  source: *page
  require:
    query_ik.shape[4] in (32, 64, 128):
      The head size is {query_ik.shape[4]}, but only 32, 64 and 128 are listed.
    query_ik.shape[2] % 16 == query_ik.shape[3] % 128 == key_ij.shape[3] % 128 == 0:
      The listed numbers of nodes are multiples of 16 for i, and of 128 for j and k.
