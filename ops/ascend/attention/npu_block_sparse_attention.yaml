- ops: npu_block_sparse_attention
  rule: operator-not-on-chip
  source: "op-plugin: the operator's page in docs/zh/custom_APIs, and its kernel's page"
  chips: [910A, 310P]

- ops: npu_block_sparse_attention npu_block_sparse_attention_backward
  source: "op-plugin: docs/zh/custom_APIs/torch_npu/torch_npu-npu_block_sparse_attention.md"
  dtypes: {query: f16 bf16}
  require:
    query.shape[-1] in (64, 128):
      The head size of `query` is {query.shape[-1]}, but only 64 and 128 are accepted.
    block_shape[1] % 128 == 0:
      "`block_shape` is {block_shape}, but its second size has to be a multiple of 128."
    query.dtype != bf16 or inner_precise != 1: "`inner_precise` is 1, but bfloat16 needs 0."

- ops: npu_block_sparse_attention npu_block_sparse_attention_backward
  source: "unconfirmed: assumed from similar operators"
  require:
    query.shape[1] <= 256: "`query` has {query.shape[1]} heads, but at most 256 are accepted."
