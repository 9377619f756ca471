- ops: npu_group_quant
  rule: operator-not-on-chip
  source: "op-plugin: the operator's page in docs/zh/custom_APIs, and its kernel's page"
  chips: [910A, 310P]

- ops: npu_quantize
  source: "op-plugin: docs/zh/custom_APIs/torch_npu/torch_npu-npu_quantize.md"
  when: "div_mode"
  dtypes: {zero_points: u8 i8 i32 bf16 f32}

- ops: npu_quantize
  source: "op-plugin: docs/zh/custom_APIs/torch_npu/torch_npu-npu_quantize.md"
  when: "not div_mode"
  same_dtype: {zero_points: scales}

- ops: npu_quantize
  source: >-
    ops-nn: quant/quantize/docs/aclnnQuantize.md and
    quant/ascend_quant_v2/docs/aclnnAscendQuantV3.md
  ranks: {self: [1, 8]}

- ops: npu_group_quant
  source: "op-plugin: docs/zh/custom_APIs/torch_npu/torch_npu-npu_group_quant.md"
  dtypes: {group_index: i32 i64}
  same_dtype: {offset: scale}

- ops: _npu_quantize_per_tensor
  source: >-
    ascend-transformer-boost: ops_configs/atb_ops_info.ini, src/atb/utils/tensor_check.cpp and
    src/ops/ops_infer/elewise/elewise_operation.cpp
  dtypes: {x: f16 bf16}
  same_dtype: {scale: x}
  ranks: {x scale: [1, 8]}
  require:
    "zero_point.numel == 0 or zero_point.dtype == i8":
      "`zero_point` has to be int8, or empty."
