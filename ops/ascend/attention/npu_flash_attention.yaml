- ops: >-
    _npu_flash_attention _npu_flash_attention_unpad _npu_flash_attention_unpad_v2
    _npu_flash_attention_v2 _npu_flash_attention_v3 _npu_flash_attention_qlens
    _npu_flash_attention_prefix_v2
  source: "ascend-transformer-boost: ops_configs/atb_ops_info.ini"
  dtypes: {query: f16 bf16, seq_len context_lens: i32}

- ops: _npu_flash_attention_v2 _npu_flash_attention_prefix_v2
  source: "ascend-transformer-boost: ops_configs/atb_ops_info.ini"
  when: op == '_npu_flash_attention_prefix_v2' or not slopes.dtype == query.dtype == f16
  dtypes: {slopes: f32}

- ops: _npu_flash_attention_unpad_v2
  source: "op-plugin: op_plugin/ops/atb/SelfAttentionUnpadAtbV2.cpp"
  values: {kernel_type: [0, 2]}

- ops: _npu_flash_attention_v3 _npu_flash_attention_qlens _npu_flash_attention_prefix_v2
  source: "ascend-transformer-boost: src/ops/ops_infer/self_attention/self_attention_operation.cpp"
  when: mask_type in (None, 3)
  require:
    mask.shape[-2] in (128, 2048): >-
      `mask` has the shape {mask.shape}, but a compressed one needs [128, 128] or [2048, 2048],
      whatever the lengths.

- ops: _npu_flash_attention_v2 _npu_flash_attention_prefix_v2
  source: "ascend-transformer-boost: src/ops/ops_infer/self_attention/self_attention_operation.cpp"
  when: mask_type in (4, 5) and mask.ndim != 3
  require:
    mask.shape[-2] == 256: >-
      `mask` has the shape {mask.shape}, but a compressed one needs [256, 256], whatever the
      lengths.

- ops: npu_self_attention_prefix_encoder
  source: &docs "op-plugin: op_plugin/python/atb/_atb_api_docs.py"
  dtypes: {query: f16 bf16}

- ops: npu_self_attention_prefix_encoder
  rule: option-not-on-chip
  source: *docs
  when: mask_type in (None, 'mask_type_causal_mask')
  require:
    all(keys - queries in range(0, keys + 1, 128) for queries, keys in zip(seqlen, kv_seqlen)):
      Each of `kv_seqlen` has to exceed its `seqlen` by a multiple of 128.

- ops: npu_self_attention_prefix_encoder
  rule: ignored-argument
  source: *docs
  when: mask_type in (None, 'mask_type_causal_mask')
  without: mask slopes
