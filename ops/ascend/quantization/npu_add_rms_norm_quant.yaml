- ops: npu_add_rms_norm_dynamic_quant
  rule: operator-not-on-chip
  source: "op-plugin: the operator's page in docs/zh/custom_APIs, and its kernel's page"
  chips: [910A, 310P]

- ops: npu_add_rms_norm_quant
  rule: operator-not-on-chip
  source: "op-plugin: the operator's page in docs/zh/custom_APIs, and its kernel's page"
  chips: [910A]

- ops: npu_add_rms_norm_quant
  source: "op-plugin: docs/zh/custom_APIs/torch_npu/torch_npu-npu_add_rms_norm_quant.md"
  dtypes:
    x1: f16 bf16
    zero_points1 zero_points2: f16 bf16 f32 i32
  same_dtype: {x2 gamma beta: x1}
  ranks: {x1: [1, 8]}
  values: {axis: [-1]}

- ops: npu_add_rms_norm_dynamic_quant
  source: "op-plugin: docs/zh/custom_APIs/torch_npu/torch_npu-npu_add_rms_norm_dynamic_quant.md"
  dtypes: {x1: f16 bf16}
  same_dtype: {x2 gamma beta smooth_scale1 smooth_scale2: x1}
  ranks: {x1: [2, 8]}

- ops: _npu_quant_rms_norm
  source: >-
    ascend-transformer-boost: ops_configs/atb_ops_info.ini and src/atb/utils/tensor_check.cpp
  dtypes:
    self: f16 bf16
    offset: i8
  same_dtype: {gamma beta scale: self}
  ranks: {self: [1, 8]}
