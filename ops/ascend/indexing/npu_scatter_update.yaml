- ops: scatter_update
  rule: operator-not-on-chip
  source: "op-plugin: the operator's page in docs/zh/custom_APIs, and its kernel's page"
  chips: [310P]

- ops: npu_scatter_nd_update
  rule: option-not-on-chip
  source: "op-plugin: the operator's page in docs/zh/custom_APIs"
  chips: [910A, 310P]
  dtypes: {self: f32 f16 bool}

- ops: scatter_update
  rule: option-not-on-chip
  source: "op-plugin: the operator's page in docs/zh/custom_APIs"
  chips: [910A]
  dtypes: {self: i8 i32 f16 f32}

- ops: npu_scatter_nd_update npu_scatter_nd_update_
  source: "op-plugin: docs/zh/custom_APIs/torch_npu/torch_npu-npu_scatter_nd_update.md"
  dtypes: {self: bool i8 i64 f16 bf16 f32}
  same_dtype: {updates: self}
  ranks:
    self: [1, 8]
    indices: [2, null]

- ops: npu_scatter_nd_update npu_scatter_nd_update_
  source: "ops-nn: index/scatter_nd_update/op_api/aclnn_scatter_nd_update.cpp"
  ranks: {indices: [0, 8]}

- ops: scatter_update scatter_update_
  source: "op-plugin: docs/zh/custom_APIs/torch_npu/torch_npu-scatter_update.md"
  dtypes: {self: i8 i32 f16 bf16 f32}
  same_dtype: {updates: self}
  ranks: {self: [2, 8]}
  non_empty: updates
