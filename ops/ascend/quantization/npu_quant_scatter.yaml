- ops: npu_quant_scatter
  rule: operator-not-on-chip
  source: "op-plugin: the operator's page in docs/zh/custom_APIs, and its kernel's page"
  chips: [910A]

- ops: npu_quant_scatter
  rule: option-not-on-chip
  source: "op-plugin: the operator's page in docs/zh/custom_APIs"
  chips: [310P]
  dtypes: {updates: f16, quant_scales: f32, quant_zero_points: i32}

- ops: npu_quant_scatter
  rule: ignored-argument
  source: "op-plugin: QuantScatterKernelNpuOpApi.cpp"
  without: reduce

- ops: npu_quant_scatter
  rule: ignored-argument
  source: "op-plugin: QuantScatterKernelNpuOpApi.cpp"
  chips: [910A, 310P, A2]
  without: round_mode

- ops: npu_quant_scatter npu_quant_scatter_
  source: "op-plugin: docs/zh/custom_APIs/torch_npu/torch_npu-npu_quant_scatter.md"
  dtypes:
    updates: f16 bf16
    quant_scales: bf16 f32
    quant_zero_points: bf16 i32
  ranks: {self: [3, 8]}
