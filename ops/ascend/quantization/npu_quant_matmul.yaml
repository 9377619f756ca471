- ops: npu_quant_matmul
  rule: operator-not-on-chip
  source: "op-plugin: the operator's page in docs/zh/custom_APIs, and its kernel's page"
  chips: [910A]

- ops: npu_quant_matmul
  rule: option-not-on-chip
  source: "op-plugin: the operator's page in docs/zh/custom_APIs"
  chips: [310P]
  dtypes: {x1 x2: i8, scale: f32 i64}
  without: pertoken_scale

- ops: npu_quant_matmul
  source: "op-plugin: docs/zh/custom_APIs/torch_npu/torch_npu-npu_quant_matmul.md"
  dtypes:
    scale: bf16 f32 i64
    pertoken_scale: f32
  ranks: {x1 x2: [2, 6]}

- ops: npu_quant_matmul
  source: "op-plugin: docs/zh/custom_APIs/torch_npu/torch_npu-npu_quant_matmul.md"
  when: "offset is not None and x1.dtype == x2.dtype"
  require:
    "offset.dtype in ((f16,) if scale.ndim == x2.ndim and scale.shape[0] > 1 else (f32, f64))":
      "`offset` has to be float16 with scales per group, and float32 otherwise."

- ops: npu_quant_matmul
  source: "op-plugin: op_plugin/ops/opapi/QuantMatmulKernelNpuOpApi.cpp"
  require:
    "all(size <= 65535 for size in group_sizes or [])":
      "No element of `group_sizes` may exceed 65535."
