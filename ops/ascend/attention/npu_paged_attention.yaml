- ops: >-
    _npu_paged_attention _npu_paged_attention_get_workspace _npu_paged_attention_v2
    _npu_paged_attention_v2_get_workspace _npu_paged_attention_mla _npu_paged_attention_splitfuse
    _npu_paged_attention_splitfuse_v2
  source: "ascend-transformer-boost: ops_configs/atb_ops_info.ini"
  dtypes: {query: f16 bf16, seq_len context_lens: i32}

- ops: >-
    _npu_paged_attention _npu_paged_attention_get_workspace _npu_paged_attention_v2
    _npu_paged_attention_v2_get_workspace _npu_paged_attention_mla _npu_paged_attention_splitfuse
    _npu_paged_attention_splitfuse_v2
  source: >-
    unconfirmed: ascend-transformer-boost:
    src/kernels/mixkernels/pagedattention/tiling/paged_attention_tiling.cpp has this limit only for
    parallel decoding, so a plain call probably accepts more
  ranges: {num_heads: [null, 256]}

- ops: _npu_paged_attention_quant
  source: "ascend-transformer-boost: ops_configs/atb_ops_info.ini"
  dtypes: {context_lens: i32}

- ops: _npu_paged_attention_quant
  source: >-
    unconfirmed: ascend-transformer-boost: ops_configs/atb_ops_info.ini also accepts int64 scales
    when only the cache is quantized
  dtypes: {k_descale v_descale: f32}

- ops: _npu_paged_attention_quant
  source: >-
    unconfirmed: ascend-transformer-boost:
    src/kernels/mixkernels/pagedattention/tiling/paged_attention_tiling.cpp has this limit only for
    parallel decoding, so a plain call probably accepts more
  ranges: {num_heads: [null, 256]}

- ops: _npu_paged_attention_splitfuse_v2
  source: >-
    ascend-transformer-boost: src/ops/ops_infer/paged_attention/paged_attention_operation.cpp
    (stricter: only 2048)
  require:
    mask.shape[-2] in (128, 2048): >-
      `mask` has the shape {mask.shape}, but a compressed one needs [128, 128] or [2048, 2048],
      whatever the lengths.
