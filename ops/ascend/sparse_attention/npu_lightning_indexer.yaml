- ops: npu_lightning_indexer npu_quant_lightning_indexer npu_lightning_indexer_grad
  rule: operator-not-on-chip
  source: &pages "op-plugin: docs/zh/custom_APIs/torch_npu/torch_npu-npu_*lightning_indexer.md"
  chips: [910A, 310P]

- ops: npu_lightning_indexer npu_lightning_indexer_grad
  source: *pages
  dtypes: {query: f16 bf16}
  require:
    weights.dtype in (query.dtype, f32): "`weights` needs the dtype of `query`, or float32."

- ops: npu_quant_lightning_indexer
  source: *pages
  when: query.dtype == i8
  dtypes: {weights query_dequant_scale key_dequant_scale: f16}

- ops: &forward npu_lightning_indexer npu_quant_lightning_indexer
  source: *pages
  dtypes: {actual_seq_lengths_query actual_seq_lengths_key: i32}
  require:
    key.shape[-2] == 1: "`key` has {key.shape[-2]} heads, but only 1 is accepted."

# The kernels' own checks are not public, so what only the pages list is not an error.
- ops: *forward
  rule: option-not-on-chip
  source: *pages
  default: pre_tokens next_tokens
  require:
    query.shape[-1] == 128: The head size of `query` is {query.shape[-1]}, but only 128 is listed.
    query.shape[-2] in ((8, 16, 24, 32, 64) if chip == '950' else range(65)):
      "`query` has {query.shape[-2]} heads, which is not listed."
    sparse_count <= 2048 or ('quant' not in op and sparse_count in range(0, 8193, 1024)):
      A `sparse_count` of {sparse_count} is not listed.
    layout_key != 'PA_BSND' or key.shape[1] in range(16, 1025, 16):
      "`key` has blocks of {key.shape[1]} tokens, but only multiples of 16 up to 1024 are listed."

- ops: npu_lightning_indexer
  rule: option-not-on-chip
  source: *pages
  require:
    not return_value or layout_key != 'PA_BSND': "`return_value` is not listed for paged keys."

- ops: npu_quant_lightning_indexer
  source: *pages
  chips: [A2]
  dtypes: {query: i8}
