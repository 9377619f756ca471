# An `int` argument names a dtype by PyTorch's number or by the vendor's, which starts at 256.
- ops: >-
    npu_dynamic_mx_quant_with_dual_axis npu_dynamic_block_mx_quant npu_grouped_dynamic_mx_quant
    npu_dynamic_dual_level_mx_quant npu_anti_mx_quant
  rule: operator-not-on-chip
  source: &kernels "ops-nn: the README.md of each operator's folder in quant"
  chips: [910A, 310P, A2]

- ops: >-
    npu_dynamic_mx_quant_with_dual_axis npu_dynamic_block_mx_quant npu_dynamic_dual_level_mx_quant
  source: *kernels
  dtypes: {input: f16 bf16}
  ranks: {input: [1, 7]}

- ops: npu_dynamic_mx_quant_with_dual_axis npu_dynamic_block_mx_quant npu_grouped_dynamic_mx_quant
  source: *kernels
  require:
    "round_mode == 'rint' or dst_type in (45, 296, 297)":
      "A `round_mode` other than 'rint' needs a `dst_type` of float4."
    "scale_alg != 1 or dst_type not in (45, 296, 297)":
      "`scale_alg` 1 needs a `dst_type` of float8."

- ops: npu_dynamic_mx_quant_with_dual_axis npu_dynamic_block_mx_quant npu_grouped_dynamic_mx_quant
  rule: ignored-argument
  source: *kernels
  when: "scale_alg != 2"
  without: dst_type_max

- ops: npu_dynamic_block_mx_quant
  source: "ops-nn: quant/dynamic_block_mx_quant/README.md"
  ranks: {input: [2, 3]}

- ops: npu_grouped_dynamic_mx_quant
  source: "ops-nn: quant/grouped_dynamic_mx_quant/README.md"
  dtypes: {x: f16 bf16, group_index: i32}
  values: {blocksize: [32]}
  non_empty: group_index

- ops: npu_dynamic_dual_level_mx_quant
  source: "ops-nn: quant/dynamic_dual_level_mx_quant/docs"
  same_dtype: {smooth_scale: input}
