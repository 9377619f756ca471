# An `int` argument names a dtype by PyTorch's number or by the vendor's, which starts at 256.
- ops: npu_dynamic_block_quant
  rule: operator-not-on-chip
  source: &plain "ops-nn: quant/dynamic_block_quant/README.md"
  chips: [910A, 310P]

- ops: npu_grouped_dynamic_block_quant
  rule: operator-not-on-chip
  source: &grouped "op-plugin: the page of npu_grouped_dynamic_block_quant"
  chips: [910A, 310P, A2]

- ops: npu_dynamic_block_quant
  source: "op-plugin: the page of npu_dynamic_block_quant"
  chips: [A2]
  dtypes: {x: f16 bf16}
  require:
    "dst_type in (1, 12, 258)": "`dst_type` has to be int8. Only the 950 has float8."

- ops: npu_dynamic_block_quant npu_grouped_dynamic_block_quant
  source: *plain
  values: {row_block_size: [1, 128, 256, 512], col_block_size: [1, 64, 128, 192, 256]}
  require:
    "round_mode in (('round', 'hybrid') if dst_type == 290 else ('rint',))":
      "`round_mode` has to be 'round' for hifloat8, and 'rint' for the other types."

- ops: npu_dynamic_block_quant npu_grouped_dynamic_block_quant
  rule: ignored-argument
  source: *plain
  when: "dst_type != 290"
  without: dst_type_max

- ops: npu_grouped_dynamic_block_quant
  source: *grouped
  dtypes: {x: f16 bf16, group_list: i32}
  require:
    "dst_type in (23, 24, 290, 291, 292)": "`dst_type` has to be float8 or hifloat8."
