- ops: npu_quant_matmul_gelu npu_quant_matmul_reduce_sum
  rule: operator-not-on-chip
  source: &pages "op-plugin: the operators' pages in docs/zh/custom_APIs"
  chips: [910A, 310P]

- ops: npu_quant_matmul_dequant
  rule: operator-not-on-chip
  source: &dequant "ops-nn: matmul/quant_matmul_dequant/docs/aclnnQuantMatmulDequant.md"
  chips: [910A, A2, 950]

- ops: npu_dual_level_quant_matmul
  rule: operator-not-on-chip
  source: &dual "op-plugin: op_plugin/ops/opapi/DualLevelQuantMatmulKernelNpuOpApi.cpp"
  chips: [910A, 310P, A2]

- ops: npu_quant_matmul_gelu
  source: *pages
  dtypes: {x1_scale: f32, x2_scale: bf16 f32}
  ranks: {x1 x2: [2, 6]}
  non_empty: x1 x2
  require:
    "max(x1.shape[-1], x2.shape[-1]) <= 65535":
      "The last sizes of `x1` and `x2` may be at most 65535."

- ops: npu_quant_matmul_reduce_sum
  source: *pages
  dtypes: {x1_scale: f32, x2_scale: bf16}
  non_empty: x1 x2

- ops: npu_quant_matmul_dequant npu_quant_grouped_matmul_dequant
  source: *dequant
  dtypes: {x smooth_scale: f16}
  default: bias x_offset

- ops: npu_dual_level_quant_matmul
  source: *dual
  dtypes: {x1_level0_scale x2_level0_scale bias: f32}
