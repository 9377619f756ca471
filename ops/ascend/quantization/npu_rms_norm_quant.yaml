# An `int` argument names a dtype by PyTorch's number or by the vendor's, which starts at 256.
- ops: npu_rms_norm_quant
  rule: operator-not-on-chip
  source: &page "op-plugin: the page of npu_rms_norm_quant"
  chips: [910A]

- ops: npu_rms_norm_quant_v2
  rule: operator-not-on-chip
  source: "ops-nn: norm/rms_norm_quant_v2/README.md"
  chips: [910A, 310P, A2]

- ops: npu_rms_norm_quant
  source: *page
  same_dtype: {gamma beta: x}
  ranks: {x: [1, 8]}

- ops: npu_rms_norm_quant
  source: *page
  chips: [310P, A2]
  dtypes: {x: f16 bf16, offset: i8}
  same_dtype: {scale: x}
  require:
    "scale.numel == 1": "`scale` needs exactly one element."
    "dst_dtype in (None, 1, 12, 258, 16, 285)":
      "`dst_dtype` has to be int8 or quint4x2. Only the 950 has float8."
