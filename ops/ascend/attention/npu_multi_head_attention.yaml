- ops: npu_multi_head_attention npu_multi_head_attention_backward
  source: >-
    op-plugin: op_plugin/ops/aclops/MultiHeadAttentionKernelNpu.cpp, and the operator's page
  dtypes: {query: f16}
  require:
    attn_head_num % 16 == attn_dim_per_head % 16 == src_len % 16 == tgt_len % 16 == 0:
      "`attn_head_num`, `attn_dim_per_head`, `src_len` and `tgt_len` have to be multiples of 16."
