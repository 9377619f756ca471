- ops: npu_weight_quant_batchmatmul
  rule: operator-not-on-chip
  source: "op-plugin: the operator's page in docs/zh/custom_APIs, and its kernel's page"
  chips: [910A]

- ops: npu_weight_quant_batchmatmul
  rule: option-not-on-chip
  source: "op-plugin: the operator's page in docs/zh/custom_APIs"
  chips: [310P]
  dtypes: {x: f16, weight: i8}
  without: quant_scale

- ops: npu_weight_quant_batchmatmul
  source: "op-plugin: docs/zh/custom_APIs/torch_npu/torch_npu-npu_weight_quant_batchmatmul.md"
  dtypes:
    x: f16 bf16
    quant_scale: f32 i64
    quant_offset: f32
  require:
    "antiquant_scale.dtype in (x.dtype, i64)":
      "`antiquant_scale` needs the dtype of `x`."
    "antiquant_offset is None or antiquant_offset.dtype == x.dtype or antiquant_scale.dtype == i64":
      "`antiquant_offset` needs the dtype of `x`."
    "antiquant_group_size == 0 or (antiquant_group_size % 32 == 0 and antiquant_group_size < x.shape[-1])":
      "`antiquant_group_size` has to be 0, or a multiple of 32 below the last size of `x`."

- ops: npu_weight_quant_batchmatmul
  source: "op-plugin: docs/zh/custom_APIs/torch_npu/torch_npu-npu_weight_quant_batchmatmul.md"
  when: "x.dtype == f16"
  dtypes: {bias: f16}

- ops: npu_weight_quant_batchmatmul
  source: "op-plugin: docs/zh/custom_APIs/torch_npu/torch_npu-npu_weight_quant_batchmatmul.md"
  when: "x.dtype == bf16"
  dtypes: {bias: bf16 f32}

- ops: npu_weight_quant_batchmatmul
  source: >-
    ops-nn:
    matmul/weight_quant_batch_matmul_v2/op_host/op_api/aclnn_weight_quant_batch_matmul_v2.cpp
    (stricter: only 2 dimensions, except on the 310P)
  ranks: {x weight: [2, 6]}
