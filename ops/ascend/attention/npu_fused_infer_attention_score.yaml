- ops: npu_fused_infer_attention_score npu_fused_infer_attention_score_v2
  rule: operator-not-on-chip
  source: "op-plugin: the operator's page in docs/zh/custom_APIs, and its kernel's page"
  chips: [910A, 310P]

- ops: npu_fused_infer_attention_score
  rule: attention-window-ignored
  source: "op-plugin: the operator's page in docs/zh/custom_APIs"
  let:
    layout: input_layout.upper().partition('_')[0]
    axis: max(layout.find('S'), layout.find('T'), 0)
  when: input_layout != 'TND' and query_rope is None and block_table is None
  require:
    query.shape[axis] != 1 or pre_tokens >= key.shape[axis] - 1:
      With one query, `pre_tokens` and `sparse_mode` mask nothing.

# The plugin refuses an int8 `query` as not implemented.
- ops: >-
    npu_fused_infer_attention_score _npu_fused_infer_attention_score_get_max_workspace
    _npu_fused_infer_attention_score_infer_output npu_fused_infer_attention_score_v2
    _npu_fused_infer_attention_score_v2_get_max_workspace
    _npu_fused_infer_attention_score_v2_infer_output
  source: &page
    "op-plugin: docs/zh/custom_APIs/torch_npu/torch_npu-npu_fused_infer_attention_score.md"
  dtypes: {query: f16 bf16 i8}
  ranges: {num_heads num_query_heads: [null, 256]}

# Where the two versions name an argument differently, `let` picks the one that the call has.
- ops: >-
    npu_fused_infer_attention_score _npu_fused_infer_attention_score_get_max_workspace
    npu_fused_infer_attention_score_v2 _npu_fused_infer_attention_score_v2_get_max_workspace
  source: *page
  dtypes: {query_padding_size kv_padding_size: i64}
  same_dtype:
    pse_shift: query
    quant_offset2: quant_scale2
    quant_offset_out: quant_scale_out
    antiquant_offset: antiquant_scale
    key_antiquant_offset: key_antiquant_scale
    value_antiquant_offset: value_antiquant_scale
    dequant_offset_key: dequant_scale_key
    dequant_offset_value: dequant_scale_value
  let:
    layout: input_layout.partition('_')[0]
    heads: num_heads or num_query_heads
    head_size: query.shape[-1] // heads if 'H' in layout else query.shape[-1]
    key_heads: num_key_value_heads or heads
    # A paged cache merges its heads if it has 3 dimensions, and is in the NZ format if it has 5.
    is_merged: "'H' in layout if block_table is None else value.ndim == 3"
    value_size: >-
      value.shape[2] * value.shape[4] if value.ndim == 5
      else value.shape[-1] // key_heads if is_merged else value.shape[-1]
    decodes: &decodes "'S' in layout and query.shape[layout.find('S')] == 1"
    has_flexible_blocks: "'T' in layout or query_rope is not None"
    block_step: (32 if key.dtype == i8 else 16) if has_flexible_blocks or decodes else 128
    largest_block: 1024 if has_flexible_blocks else 512
    output_scale: quant_scale2 or quant_scale_out
  require:
    head_size <= 512: The head size of `query` is {head_size}, but only 1 to 512 are accepted.
    value_size <= 512: The head size of `value` is {value_size}, but only 1 to 512 are accepted.
    query_rope is not None or heads // key_heads <= 64:
      The query may have at most 64 times `num_key_value_heads` heads.
    inner_precise <= 1 or not decodes:
      "`inner_precise` is {inner_precise}, but with one query only 0 and 1 are accepted."
    block_table is None or (block_size <= largest_block and block_size % block_step == 0): >-
      `block_size` is {block_size}, but here has to be a multiple of {block_step}, up to
      {largest_block}.
    pse_shift is None or query_rope is None: "`pse_shift` is not accepted with `query_rope`."
    output_scale.dtype in (f32, f64) or output_scale.dtype == query.dtype == bf16:
      The output's scale has to be float32, or bfloat16 for a `query` of bfloat16.

- ops: npu_fused_infer_attention_score _npu_fused_infer_attention_score_get_max_workspace
  source: *page
  when: key.dtype == i8 and antiquant_scale is None
  let:
    layout: input_layout.partition('_')[0]
    decodes: *decodes
    modes: (key_antiquant_mode, value_antiquant_mode)
  require:
    modes[0] == modes[1] or modes == (0, 1):
      "`key_antiquant_mode` and `value_antiquant_mode` have to be equal, or 0 and 1."
    max(modes) <= 1 or decodes:
      With several queries, `key_antiquant_mode` and `value_antiquant_mode` have to be 0 or 1.
    (key_antiquant_offset is None) == (value_antiquant_offset is None):
      "`key_antiquant_offset` and `value_antiquant_offset` have to be given together."

- ops: npu_fused_infer_attention_score_v2 _npu_fused_infer_attention_score_v2_get_max_workspace
  source: &page_v2
    "op-plugin: docs/zh/custom_APIs/torch_npu/torch_npu-npu_fused_infer_attention_score_v2.md"
  when: key.dtype == i8
  let:
    layout: input_layout.partition('_')[0]
    decodes: *decodes
    modes: (key_quant_mode, value_quant_mode)
  require:
    modes[0] == modes[1] or modes == (0, 1):
      "`key_quant_mode` and `value_quant_mode` have to be equal, or 0 and 1."
    max(modes) <= 1 or decodes:
      With several queries, `key_quant_mode` and `value_quant_mode` have to be 0 or 1.
    (dequant_offset_key is None) == (dequant_offset_value is None):
      "`dequant_offset_key` and `dequant_offset_value` have to be given together."

- ops: npu_fused_infer_attention_score_v2 _npu_fused_infer_attention_score_v2_get_max_workspace
  source: *page_v2
  dtypes: {learnable_sink: f16 bf16}
  require:
    learnable_sink is None or 'T' in input_layout: "`learnable_sink` is only for layouts with T."
