- ops: npu_quant_scatter
  rule: operator-not-on-chip
  source: "op-plugin: the operator's page in docs/zh/custom_APIs, and its kernel's page"
  chips: [910A]

- ops: npu_quant_scatter
  rule: ignored-argument
  source: &wrapper "op-plugin: QuantScatterKernelNpuOpApi.cpp"
  without: reduce

- ops: npu_quant_scatter
  rule: ignored-argument
  source: *wrapper
  chips: [910A, 310P, A2]
  without: round_mode dst_type

- ops: npu_quant_scatter
  source: "ops-nn: index/quant_update_scatter, aclnn_quant_scatter.cpp"
  dtypes: {updates: f16 bf16}
  ranks: {self: [3, 8]}
  require:
    "quant_scales.dtype in ((bf16,) if updates.dtype == bf16 else (f32, f64))":
      "`quant_scales` has to be float32 for `updates` of float16, and bfloat16 for bfloat16."
    "quant_zero_points.dtype == (bf16 if updates.dtype == bf16 else i32)":
      "`quant_zero_points` has to be int32 for `updates` of float16, and bfloat16 for bfloat16."

- ops: npu_quant_scatter
  source: >-
    ops-nn: index/quant_update_scatter, quant_update_scatter_tiling_arch35.cpp; op-plugin: the
    operator's page
  require:
    "all(each is None or each.numel == updates.shape[-1] for each in (quant_scales, quant_zero_points))":
      "`quant_scales` and `quant_zero_points` need one value for each column of `updates`."

- ops: npu_quant_scatter
  source: "ops-nn: index/quant_update_scatter, quant_update_scatter_tiling_arch35.cpp"
  chips: [950]
  when: "self.dtype == i8 and dst_type in (None, 1, 258)"
  values: {round_mode: [rint]}
  non_empty: self updates

# The kernel of these chips is not public, so only the page says this.
- ops: npu_quant_scatter
  rule: option-not-on-chip
  source: "op-plugin: docs/zh/custom_APIs/torch_npu/torch_npu-npu_quant_scatter.md"
  chips: [310P, A2]
  require:
    "updates.shape[-1] * 2 % 32 == 0": "A row of `updates` has to be a multiple of 32 bytes."

- ops: npu_quant_scatter
  source: *wrapper
  chips: [310P, A2]
  dtypes: {self: i8}
