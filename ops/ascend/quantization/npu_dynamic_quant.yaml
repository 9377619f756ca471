- ops: npu_dynamic_quant npu_dynamic_quant_asymmetric
  source: &aclnn "ops-nn: quant/dynamic_quant/op_host/op_api/aclnn_dynamic_quant.cpp"
  dtypes:
    input: f16 bf16
    group_index: i32
  same_dtype: {smooth_scales: input}
  ranks: {input: [2, 8]}

- ops: npu_dynamic_quant npu_dynamic_quant_asymmetric
  source: *aclnn
  chips: [910A, 310P, A2]
  values: {quant_mode: [pertoken]}
  default: dst_type_max
  require:
    "dst_type in (None, 1, 12, 258) or (chip == 'A2' and dst_type in (16, 285))":
      "`dst_type` has to be int8, or int4 from the A2 on. Only the 950 has float8."

- ops: npu_dynamic_quant npu_dynamic_quant_asymmetric
  source: "ops-nn: quant/dynamic_quant/op_host/dynamic_quant_tiling.cpp"
  require:
    "group_index.shape[0] <= 1024": "`group_index` may have at most 1024 entries."

- ops: npu_dynamic_quant npu_dynamic_quant_asymmetric
  rule: ignored-argument
  source: "ops-nn: quant/dynamic_quant, aclnnDynamicQuantV4.md"
  chips: [950]
  when: "dst_type != 290"
  without: dst_type_max
