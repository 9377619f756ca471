- ops: npu_trans_quant_param
  rule: operator-not-on-chip
  source: "op-plugin: the operator's page in docs/zh/custom_APIs, and its kernel's page"
  chips: [910A]

- ops: npu_trans_quant_param
  source: "op-plugin: docs/zh/custom_APIs/torch_npu/torch_npu-npu_trans_quant_param.md"
  dtypes: {scale offset: f32}
  ranks: {scale offset: [1, 2]}
