- ops: &all >-
    npu_sparse_lightning_indexer_grad_kl_loss npu_dense_lightning_indexer_grad_kl_loss
    npu_dense_lightning_indexer_softmax_lse
  rule: operator-not-on-chip
  source: &pages "op-plugin: docs/zh/custom_APIs/torch_npu/torch_npu-npu_*_lightning_indexer_*.md"
  chips: [910A, 310P]

- ops: *all
  source: *pages
  dtypes: {query_index: f16 bf16, softmax_sum softmax_max_index softmax_sum_index: f32}
  same_dtype: {query: query_index}
  require:
    weights.dtype in (query_index.dtype, f32):
      "`weights` needs the dtype of `query_index`, or float32."

# The kernels' own checks are not public, so what only the pages list is not an error.
- ops: *all
  rule: option-not-on-chip
  source: *pages
  require:
    query_index.shape[-2] in (8, 16, 32, 64) and query_index.shape[-1] == 128: >-
      `query_index` has the shape {query_index.shape}, but only 8, 16, 32 or 64 heads of 128
      features are listed.
    sparse_mode in (None, 3): Only the `sparse_mode` 3 is listed.
