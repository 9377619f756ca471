# An `int` argument names a dtype by PyTorch's number or by the vendor's, which starts at 256.
- ops: npu_rms_norm_dynamic_mx_quant npu_add_rms_norm_dynamic_mx_quant
  rule: operator-not-on-chip
  source: &kernels "ops-nn: norm/rms_norm_dynamic_mx_quant and norm/add_rms_norm_dynamic_mx_quant"
  chips: [910A, 310P, A2]

- ops: npu_rms_norm_dynamic_mx_quant npu_add_rms_norm_dynamic_mx_quant
  source: *kernels
  dtypes: {x x1: f16 bf16}
  same_dtype: {x2: x1}
  ranks: {x x1: [1, 7]}
  values: {scale_alg: [0, 1]}
  require:
    "round_mode == 'rint' or dst_type in (45, 296, 297)":
      "A `round_mode` other than 'rint' needs a `dst_type` of float4."
    "scale_alg != 1 or dst_type not in (45, 296, 297)":
      "`scale_alg` 1 needs a `dst_type` of float8."
