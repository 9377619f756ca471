- ops: >-
    _npu_paged_attention _npu_paged_attention_get_workspace _npu_paged_attention_v2
    _npu_paged_attention_v2_get_workspace _npu_paged_attention_mla _npu_paged_attention_splitfuse
    _npu_paged_attention_splitfuse_v2
  source: "unconfirmed: assumed from similar operators"
  dtypes: {query: f16 bf16, seq_len context_lens: i32}
  ranges: {num_heads: [null, 256]}

- ops: _npu_paged_attention_quant
  source: "unconfirmed: assumed from similar operators"
  dtypes: {context_lens: i32, k_descale v_descale: f32}
  ranges: {num_heads: [null, 256]}

- ops: _npu_paged_attention_splitfuse_v2
  source: "unconfirmed: assumed from similar operators"
  require:
    mask.shape[-2] in (128, 2048): >-
      `mask` has the shape {mask.shape}, but a compressed one needs [128, 128] or [2048, 2048],
      whatever the lengths.
