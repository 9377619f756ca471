- ops: npu_nsa_select_attention npu_nsa_select_attention_grad
  rule: operator-not-on-chip
  source: "op-plugin: the operator's page in docs/zh/custom_APIs, and its kernel's page"
  chips: [910A, 310P]

- ops: npu_nsa_select_attention npu_nsa_select_attention_grad
  source: "op-plugin: the operator's docstring in codegen/templates/_op_plugin_docs.py"
  dtypes: {query: f16 bf16}
  values: {select_block_size: [64], select_block_count: [16]}
  ranges: {head_num: [1, 256]}
  require:
    query.shape[2] <= 192:
      The head size of `query` is {query.shape[2]}, but at most 192 is accepted.
    value.shape[2] <= query.shape[2]:
      The head size of `value` is {value.shape[2]}, but may not exceed that of `query`.
