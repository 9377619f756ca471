- ops: npu_dynamic_quant_asymmetric
  rule: operator-not-on-chip
  source: "op-plugin: the operator's page in docs/zh/custom_APIs, and its kernel's page"
  chips: [910A, 310P]

- ops: npu_dynamic_quant npu_dynamic_quant_asymmetric
  source: "op-plugin: docs/zh/custom_APIs/torch_npu/torch_npu-npu_dynamic_quant.md, docs/zh/custom_APIs/torch_npu/torch_npu-npu_dynamic_quant_asymmetric.md"
  dtypes:
    input: f16 bf16
    group_index: i32
  same_dtype: {smooth_scales: input}
  ranks: {input: [2, null]}

- ops: npu_dynamic_quant npu_dynamic_quant_asymmetric
  source: "ops-nn: quant/dynamic_quant/op_host/op_api/aclnn_dynamic_quant.cpp"
  ranks: {input: [0, 8]}
