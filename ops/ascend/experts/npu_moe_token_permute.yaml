- ops: npu_moe_token_permute npu_moe_token_permute_grad npu_moe_token_permute_grad_v2
  source: "op-plugin: the docstring of npu_moe_token_permute in codegen/templates/_op_plugin_docs.py"
  default: padded_mode

- ops: npu_moe_token_permute npu_moe_token_permute_grad _npu_moe_token_permute_backward
  source: "op-plugin: the docstring of npu_moe_token_permute in codegen/templates/_op_plugin_docs.py"
  require:
    "indices.ndim < 2 or indices.shape[1] <= 512":
      "`indices` may have at most 512 columns."

- ops: npu_moe_token_permute_grad_v2
  source: "op-plugin: the docstring of npu_moe_token_permute in codegen/templates/_op_plugin_docs.py"
  ranges: {num_topK: [0, 512]}

- ops: npu_moe_token_permute
  source: "op-plugin: the docstring of npu_moe_token_permute in codegen/templates/_op_plugin_docs.py, which lists only bfloat16; the other dtypes are allowed here"
  dtypes: {tokens: f16 bf16 f32 i8}
