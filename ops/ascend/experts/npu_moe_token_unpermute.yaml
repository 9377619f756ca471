- ops: npu_moe_token_unpermute npu_moe_token_unpermute_grad npu_moe_token_unpermute_grad_v2
  source: "op-plugin: the docstring of npu_moe_token_unpermute in codegen/templates/_op_plugin_docs.py"
  default: padded_mode
