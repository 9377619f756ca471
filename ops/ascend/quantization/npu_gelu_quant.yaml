# An `int` argument names a dtype by PyTorch's number or by the vendor's, which starts at 256.
- ops: npu_gelu_quant
  rule: operator-not-on-chip
  source: &gelu "ops-nn: activation/gelu_quant/README.md"
  chips: [910A, 310P]

- ops: npu_dequant_bias
  rule: operator-not-on-chip
  source: &dequant "ops-nn: quant/dequant_bias/README.md"
  chips: [910A, 310P, 950]

- ops: npu_gelu_quant
  source: *gelu
  chips: [A2]
  require:
    "dst_type in (None, 1, 12, 258)": "`dst_type` has to be int8. Only the 950 has float8."

- ops: npu_gelu_quant
  rule: ignored-argument
  source: *gelu
  when: "quant_mode == 'dynamic'"
  without: input_offset

- ops: npu_dequant_bias
  source: *dequant
  dtypes: {weight_scale: bf16 f32, activation_scale: f32}
  require:
    "output_dtype in (None, f16, bf16)": "`output_dtype` has to be float16 or bfloat16."
