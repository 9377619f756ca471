- ops: npu_weight_quant_batchmatmul
  rule: operator-not-on-chip
  source: &aclnn >-
    ops-nn:
    matmul/weight_quant_batch_matmul_v2/op_host/op_api/aclnn_weight_quant_batch_matmul_v2.cpp
  chips: [910A]

- ops: npu_weight_quant_batchmatmul
  source: *aclnn
  chips: [310P]
  dtypes: {x: f16, weight: i8}
  ranks: {x weight: [2, 6]}
  require:
    "quant_scale is None": "On this chip `quant_scale` has to be None."

- ops: npu_weight_quant_batchmatmul
  source: *aclnn
  chips: [950]
  ranks: {x weight: 2}
  require:
    "quant_scale is None": "On this chip `quant_scale` has to be None."
    "antiquant_scale.dtype != i64": "On this chip `antiquant_scale` may not be int64."
    "x.is_contiguous": "On this chip `x` has to be contiguous."

- ops: npu_weight_quant_batchmatmul
  source: *aclnn
  chips: [A2]
  ranks: {x weight: 2}
  require:
    "weight.dtype in (i8, i32) and weight_dtype not in (290, 291, 292, 296, 297)":
      "Only the 950 takes a `weight` of float8, HiFloat8 or float4."
    "x.shape[-1] <= 65535 and (x.shape[-2] <= 65535 or not x.is_transposed)":
      "`x` may have at most 65535 columns, and as many rows if it is transposed."
    "weight.shape[-1] * (8 if weight.dtype == i32 and not weight.is_transposed else 1) <= 65535":
      "`weight` may have at most 65535 columns."

- ops: npu_weight_quant_batchmatmul
  source: *aclnn
  dtypes:
    x: f16 bf16
    quant_scale: f32 i64 u64
    quant_offset: f32
  non_empty: x weight
  require:
    "antiquant_scale.dtype in (x.dtype, i64, u8) or weight.dtype not in (i8, i32)":
      "`antiquant_scale` needs the dtype of `x`."
    "antiquant_offset.dtype == (i32 if antiquant_scale.dtype == i64 else x.dtype)":
      "`antiquant_offset` needs the dtype of `x`, or int32 for an `antiquant_scale` of int64."
    "antiquant_scale.dtype != i64 or (x.dtype == f16 and weight.dtype == i8 and not quant_scale)":
      "An `antiquant_scale` of int64 needs float16 times int8, and no `quant_scale`."
    "antiquant_group_size % 32 == 0 and antiquant_group_size < max(x.shape[-1], 1)":
      "`antiquant_group_size` has to be 0, or a multiple of 32 below the last size of `x`."
    "antiquant_group_size == 0 or antiquant_scale.ndim == 2":
      "With an `antiquant_group_size`, `antiquant_scale` needs a row for each group."
    "all(each.is_contiguous or each.is_transposed for each in (x, weight))":
      "`x` and `weight` have to be contiguous, or transposes of contiguous matrices."
    "not x.format": "`x` may not have an internal format."
    "not weight.format or weight.format.startswith('FRACTAL_NZ')":
      "The only internal format that `weight` may have is FRACTAL_NZ."
    "bias.dtype == x.dtype or (x.dtype == bf16 and bias.dtype in (f32, f64))":
      "`bias` needs the dtype of `x`, or float32 for an `x` of bfloat16."

# The kernel asks for float32 here, but vllm-ascend passes a layer's own bias.
- ops: npu_weight_quant_batchmatmul
  rule: option-not-on-chip
  source: *aclnn
  chips: [A2]
  when: "x.dtype == bf16"
  dtypes: {bias: f32}

- ops: npu_weight_quant_batchmatmul
  source: *aclnn
  chips: [A2]
  when: "weight.format and weight.dtype == i32"
  require:
    "quant_scale is None": "An int4 `weight` in FRACTAL_NZ takes no `quant_scale`."
    "antiquant_group_size or (weight.is_transposed and antiquant_scale.numel > 1)":
      "Without groups, an int4 `weight` in FRACTAL_NZ has to be transposed, with a scale per
      column."
    ? "not antiquant_group_size or (antiquant_group_size in (64, 128) and x.is_contiguous and
      weight.is_contiguous and x.shape[-1] % antiquant_group_size == 0 and weight.shape[-1] % 8 ==
      0)"
    : "With groups, an int4 `weight` in FRACTAL_NZ needs an `antiquant_group_size` of 64 or 128 that
      divides its rows, a multiple of 64 columns, and no transposed operand."

- ops: npu_weight_quant_batchmatmul
  source: *aclnn
  chips: [950]
  when: "weight.format and weight_dtype is None and weight.dtype in (i8, i32)"
  require:
    "weight.dtype != i32 or weight.is_contiguous":
      "An int4 `weight` in FRACTAL_NZ may not be transposed."
    "weight.dtype != i8 or antiquant_group_size == 0":
      "An int8 `weight` in FRACTAL_NZ needs an `antiquant_group_size` of 0."
    "antiquant_scale.numel > 1": "A `weight` in FRACTAL_NZ needs an `antiquant_scale` per column."
