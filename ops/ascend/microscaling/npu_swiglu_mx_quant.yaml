# An `int` argument names a dtype by PyTorch's number or by the vendor's, which starts at 256.
- ops: npu_swiglu_mx_quant
  rule: operator-not-on-chip
  source: &kernel "ops-nn: quant/swiglu_mx_quant/README.md"
  chips: [910A, 310P, A2]

- ops: npu_swiglu_mx_quant
  source: *kernel
  dtypes: {x: f16 bf16, group_index: i32 i64}
  ranks: {x: [2, 7]}
  require:
    "min(axis % x.ndim, activate_dim % x.ndim) >= x.ndim - 2":
      "`axis` and `activate_dim` have to be among the last two dimensions."
    "swiglu_mode != 1 or activate_dim % x.ndim == x.ndim - 1":
      "`swiglu_mode` 1 needs `activate_dim` to be the last."
    "round_mode == 'rint' or dst_type in (45, 296, 297)":
      "A `round_mode` other than 'rint' needs a `dst_type` of float4."
    "scale_alg != 1 or dst_type not in (45, 296, 297)":
      "`scale_alg` 1 needs a `dst_type` of float8."

- ops: npu_swiglu_mx_quant
  rule: ignored-argument
  source: *kernel
  when: "scale_alg != 2"
  without: max_dtype_value
