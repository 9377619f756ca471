- ops: npu_dequant_swiglu_quant npu_swiglu_quant
  rule: operator-not-on-chip
  source: "op-plugin: the operator's page in docs/zh/custom_APIs, and its kernel's page"
  chips: [910A, 310P]

- ops: npu_dequant_swiglu_quant
  rule: ignored-argument
  source: "op-plugin: DequantSwigluQuantOpApi.cpp"
  chips: [910A, 310P, A2]
  without: round_mode activate_dim

- ops: npu_swiglu_quant
  source: "op-plugin: docs/zh/custom_APIs/torch_npu/torch_npu-npu_swiglu_quant.md"
  dtypes:
    smooth_scales offsets: f32
    group_index: i32
  ranks: {x: [2, null]}
  require:
    "x.shape[-1] <= 8192":
      "The last size of `x` may be at most 8192."

- ops: npu_swiglu_quant
  source: "op-plugin: op_plugin/ops/opapi/SwigluquantKernelNpuOpApi.cpp"
  when: "quant_mode == 0"
  require:
    "(smooth_scales and smooth_scales.shape) == (offsets and offsets.shape)":
      "`smooth_scales` and `offsets` need the same shape when `quant_mode` is 0."

- ops: npu_dequant_swiglu_quant
  source: "op-plugin: docs/zh/custom_APIs/torch_npu/torch_npu-npu_dequant_swiglu_quant.md"
  dtypes:
    x: f16 bf16 i32
    weight_scale activation_scale: f32
    group_index: i64

- ops: npu_dequant_swiglu_quant
  source: "op-plugin: op_plugin/ops/opapi/DequantSwigluQuantOpApi.cpp"
  ranks: {x: [2, null]}
  require:
    "all(abs(each) < 1e999 for each in (clamp_limit, glu_alpha, glu_bias))":
      "`clamp_limit`, `glu_alpha` and `glu_bias` have to be finite."

- ops: npu_swiglu_quant
  source: "unconfirmed: assumed from the page of aclnnDequantSwigluQuant"
  ranks: {x: [0, 8]}

- ops: npu_dequant_swiglu_quant
  source: "ops-nn: quant/dequant_swiglu_quant/docs/aclnnDequantSwigluQuantV2.md"
  ranks: {x: [0, 8]}
