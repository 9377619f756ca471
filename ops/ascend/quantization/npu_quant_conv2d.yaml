- ops: npu_quant_conv2d
  rule: ignored-argument
  source: "op-plugin: aclops/QuantConv2DKernelNpu.cpp"
  chips: [910A, 310P, A2]
  without: offset

- ops: npu_quant_conv2d
  source: "op-plugin: op_plugin/ops/aclops/QuantConv2DKernelNpu.cpp"
  require:
    "output_dtype in (None, 5, 257)":
      "`output_dtype` has to be float16."

- ops: npu_quant_conv2d
  source: "op-plugin: op_plugin/ops/opapi/QuantConv2DKernelNpuOpApi.cpp"
  default: offset

- ops: npu_quant_conv2d
  source: >-
    unconfirmed: ops-nn: conv/convolution_forward/op_host/op_api/aclnn_quant_convolution.cpp also
    accepts uint64
  dtypes: {scale: f32 i64}
