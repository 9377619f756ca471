- ops: npu_quant_conv2d
  rule: ignored-argument
  source: &aclop "op-plugin: op_plugin/ops/aclops/QuantConv2DKernelNpu.cpp"
  chips: [910A, 310P, A2]
  without: offset round_mode input_dtype weight_dtype

- ops: npu_quant_conv2d
  source: *aclop
  chips: [910A, 310P, A2]
  dtypes: {input weight: i8}
  require:
    "output_dtype in (None, 5, 257)": "On this chip `output_dtype` has to be float16."

- ops: npu_quant_conv2d
  source: "op-plugin: op_plugin/ops/opapi/QuantConv2DKernelNpuOpApi.cpp"
  chips: [950]
  default: offset

- ops: npu_quant_conv2d
  source: "ops-nn: conv/convolution_forward/op_host/op_api/aclnn_quant_convolution.cpp"
  dtypes: {scale: f32 i64 u64}
