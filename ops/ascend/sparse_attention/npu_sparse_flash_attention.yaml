- ops: &all >-
    npu_sparse_flash_attention npu_sparse_flash_attention_grad npu_kv_quant_sparse_flash_attention
  rule: operator-not-on-chip
  source: &pages "op-plugin: docs/zh/custom_APIs/torch_npu/torch_npu-npu_*sparse_flash_attention.md"
  chips: [910A, 310P]

- ops: *all
  source: *pages
  dtypes: {query: f16 bf16, actual_seq_lengths_query actual_seq_lengths_kv: i32, sinks: f32}
  values: {sparse_block_size: [1, 2, 4, 8, 16, 32, 64, 128]}
  require:
    key.shape[-2] == 1: "`key` has {key.shape[-2]} heads, but only 1 is accepted."

# The kernels' own checks are not public, so what only the pages list is not an error.
- ops: &forward npu_sparse_flash_attention npu_kv_quant_sparse_flash_attention
  rule: option-not-on-chip
  source: *pages
  default: pre_tokens next_tokens
  values: {attention_mode: [2], tile_size: [128], rope_head_dim: [64]}
  require:
    query.shape[-1] == (512 if op == 'npu_sparse_flash_attention' else 576):
      The head size of `query` is {query.shape[-1]}, but only 512 with 64 rotary features is listed.
    query.shape[-2] in (range(129) if chip == '950' else (1, 2, 4, 8, 16, 32, 64, 128)):
      "`query` has {query.shape[-2]} heads, which is not listed."
    layout_kv != 'PA_BSND' or key.shape[1] in range(16, 1025, 16):
      "`key` has blocks of {key.shape[1]} tokens, but only multiples of 16 up to 1024 are listed."
    chip != '950' or sparse_block_size == 1: The 950 lists only a `sparse_block_size` of 1.

- ops: npu_sparse_flash_attention
  rule: option-not-on-chip
  source: *pages
  require:
    sinks is None or chip == '950': Only the 950 has `sinks`.
    not return_softmax_lse or layout_kv != 'PA_BSND':
      "`return_softmax_lse` is not listed for paged keys."

- ops: npu_kv_quant_sparse_flash_attention
  source: *pages
  chips: [A2]
  dtypes: {key: i8}
