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

# The plugin refuses an int8 `query` as not implemented.
- ops: npu_prompt_flash_attention npu_incre_flash_attention
  source: "op-plugin: each operator's page in docs/zh/custom_APIs/torch_npu"
  dtypes: {query: f16 bf16 i8, kv_padding_size: i64}
  same_dtype: {pse_shift: query, quant_offset2: quant_scale2, antiquant_offset: antiquant_scale}
  ranges: {num_heads: [null, 256]}
  let:
    layout: input_layout.partition('_')[0]
    heads: num_heads
    head_size: query.shape[-1] // heads if 'H' in layout else query.shape[-1]
    key_heads: num_key_value_heads or heads
    # A paged cache merges its heads if it has 3 dimensions, and is in the NZ format if it has 5.
    is_merged: "'H' in layout if block_table is None else value.ndim == 3"
    value_size: >-
      value.shape[2] * value.shape[4] if value.ndim == 5
      else value.shape[-1] // key_heads if is_merged else value.shape[-1]
  require:
    head_size <= 512: The head size of `query` is {head_size}, but only 1 to 512 are accepted.
    value_size <= 512: The head size of `value` is {value_size}, but only 1 to 512 are accepted.
    heads // key_heads <= 64: "`num_heads` may be at most 64 times `num_key_value_heads`."
    layout == 'TND' or value.shape == key.shape:
      "`value` has the shape {value.shape}, but needs {key.shape}."
    quant_scale2.dtype in (f32, f64) or quant_scale2.dtype == query.dtype == bf16:
      "`quant_scale2` has to be float32, or bfloat16 for a `query` of bfloat16."

- ops: npu_incre_flash_attention
  source: "op-plugin: docs/zh/custom_APIs/torch_npu/torch_npu-npu_incre_flash_attention.md"
  values: {inner_precise: [0, 1]}
  let: {block_step: 32 if key.dtype == i8 else 16}
  require:
    query.shape[input_layout.find('S')] == 1 or 'S' not in input_layout:
      "`query` has the shape {query.shape}, but needs a sequence of 1."
    block_table is None or (block_size <= 512 and block_size % block_step == 0):
      "`block_size` is {block_size}, but has to be a multiple of {block_step}, up to 512."
