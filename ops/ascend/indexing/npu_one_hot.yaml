- ops: npu_one_hot
  source: "ops-math: math/one_hot/op_api/aclnn_one_hot.cpp"
  chips: [950]
  dtypes: {self: u8 i32 i64}

- ops: npu_one_hot
  source: "op-plugin: OneHotKernelNpuOpApi.cpp and OnehotNpu.cpp"
  chips: [910A, 310P, A2]
  require:
    depth != -1: This chip does not infer a `depth` of -1.
