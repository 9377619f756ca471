- ops: npu_grouped_matmul_swiglu_quant_v2
  rule: operator-not-on-chip
  source: "op-plugin: the operator's page in docs/zh/custom_APIs, and its kernel's page"
  chips: [910A, 310P]

- ops: npu_grouped_matmul_swiglu_quant
  source: "op-plugin: the docstring of npu_grouped_matmul_swiglu_quant in codegen/templates/_op_plugin_docs.py"
  dtypes:
    x_scale: f32
    group_list: i64
  default: offset

- ops: npu_grouped_matmul_swiglu_quant_v2
  source: "op-plugin: docs/zh/custom_APIs/torch_npu/torch_npu-npu_grouped_matmul_swiglu_quant_v2.md"
  dtypes:
    x_scale smooth_scale: f32
    group_list: i64
  default: bias
