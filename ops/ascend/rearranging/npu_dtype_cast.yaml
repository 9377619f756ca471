# An `int` argument names a dtype by PyTorch's number or by the vendor's, which starts at 256.
- ops: npu_dtype_cast
  source: "ops-math: math/cast/op_api/aclnn_cast.cpp"
  chips: [910A, 310P, A2]
  require:
    "not {dtype, input_dtype} & {23, 24, 45, 290, 291, 292, 296, 297}":
      "Only the 950 converts float8, HiFloat8 and float4."
