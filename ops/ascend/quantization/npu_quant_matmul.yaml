# An `int` argument names a dtype by PyTorch's number or by the vendor's, which starts at 256.
- ops: npu_quant_matmul
  rule: operator-not-on-chip
  source: &aclnn >-
    ops-nn: matmul/quant_batch_matmul_v3/op_api/quant_matmul_checker.cpp and
    aclnn_quant_matmul_v4.cpp
  chips: [910A]

- ops: npu_quant_matmul
  source: *aclnn
  chips: [310P]
  dtypes: {x1 x2: i8, scale: f32 i64 u64, bias: i32}
  require:
    "output_dtype in (None, 1, 12, 258, 5, 257)":
      "On this chip `output_dtype` has to be int8 or float16."

- ops: npu_quant_matmul
  source: >-
    ops-nn: matmul/quant_batch_matmul_v3/op_host/op_tiling/quant_batch_matmul_v3_tiling_base.cpp;
    vllm-project/vllm-ascend#1736
  chips: [310P]
  require:
    "not x2.format or x2.is_transposed":
      "On this chip an `x2` in FRACTAL_NZ has to be transposed. Cast the [N, K] weight, and pass
      its transpose."

- ops: npu_quant_matmul
  source: *aclnn
  chips: [310P, A2]
  dtypes: {x1 x2: i8 i32}
  non_empty: x1 x2

- ops: npu_quant_matmul
  source: *aclnn
  ranks: {x1 x2: [2, 6]}
  require:
    "not x2.format or x2.format.startswith('FRACTAL_NZ')":
      "The only internal format that `x2` may have is FRACTAL_NZ."
    "not x1.format or chip == '310P'": "`x1` may not have an internal format."
    "chip != '950' or not x2.format or 1 not in x2.shape[-2:]":
      "Neither of the last two sizes of an `x2` in FRACTAL_NZ may be 1."

- ops: npu_quant_matmul
  source: "ops-nn: matmul/quant_batch_matmul_v3/op_host/op_tiling/quant_batch_matmul_v3_tiling.cpp"
  chips: [310P, A2]
  when: "pertoken_scale is None"
  require:
    "all(each.shape[-2 if each.is_transposed else -1] <= 65535 for each in (x1, x2))":
      "Without `pertoken_scale`, the dimension of `x1` and of `x2` that is contiguous in memory may
      have at most 65535 elements."

- ops: npu_quant_matmul
  source: *aclnn
  when: "x1.dtype in (i8, i32) and x1_dtype is None"
  dtypes:
    scale: bf16 f32 i64 u64
    pertoken_scale: f32
  require:
    "output_dtype not in (6, 256)": "`output_dtype` may not be float32 for an `x1` of integers."

- ops: npu_quant_matmul
  source: *aclnn
  when: "x1.dtype == x2.dtype == i8 and x1_dtype is None"
  let:
    to_bf16: "output_dtype in (15, 283)"
    to_i32: "output_dtype in (3, 259)"
    is_packed: "scale.dtype in (i64, u64)"
  require:
    "scale.dtype != bf16 or to_bf16 or to_i32":
      "A `scale` of bfloat16 needs an `output_dtype` of bfloat16 or int32."
    "not is_packed or not (to_i32 or pertoken_scale or (to_bf16 and chip != '950'))":
      "A `scale` of int64 needs an `output_dtype` of int8 or float16, and no `pertoken_scale`."
    "bias.dtype == i32 or pertoken_scale or (to_bf16 and not is_packed)":
      "A `bias` of floats needs `pertoken_scale`, or an `output_dtype` of bfloat16."
    "bias.dtype != (f16 if to_bf16 else bf16)":
      "A `bias` of float16 or bfloat16 needs the same `output_dtype`."
    "chip == '950' or pertoken_scale.ndim == scale.ndim == 2 or pertoken_scale.ndim == 1":
      "`pertoken_scale` needs 1 dimension, unless both scales are for blocks."

- ops: npu_quant_matmul
  source: *aclnn
  when: "x1.dtype == x2.dtype == i32"
  ranks: {x2: 2}
  require:
    "chip == '950' or output_dtype in (5, 257, 15, 283)":
      "`output_dtype` has to be float16 or bfloat16 for an `x1` of int4."
    "x1.is_contiguous or not x1.is_transposed": "An `x1` of int4 may not be transposed."
    "offset is None or scale.ndim == 1 or not group_sizes or group_sizes[2] in (0, 256)":
      "With scales per group, the last of `group_sizes` has to be 256."

- ops: npu_quant_matmul
  source: "ops-nn: matmul/quant_batch_matmul_v4/op_host/op_api/aclnn_quant_matmul_v5.cpp"
  when: "x1.dtype == i8 and x2.dtype == i32"
  dtypes: {scale: i64 u64}
  ranks: {x1 x2: 2}
  require:
    "chip != '950'": "This chip does not multiply an `x1` of int8 by an `x2` of int4."
    "x1.shape[-1] <= 29576": "For int8 times int4, `x1` may have at most 29576 columns."
    "not group_sizes or group_sizes[2] in (0, 256)":
      "For int8 times int4, the last of `group_sizes` has to be 0 or 256."

- ops: npu_quant_matmul
  source: "op-plugin: docs/zh/custom_APIs/torch_npu/torch_npu-npu_quant_matmul.md"
  when: "offset is not None and x1.dtype == x2.dtype"
  require:
    "offset.dtype in ((f16,) if scale.ndim == x2.ndim and scale.shape[0] > 1 else (f32, f64, f16))":
      "`offset` has to be float16 with scales per group, and float32 otherwise."
    "offset.dtype != f16 or x1.dtype == i32": "`offset` has to be float32 for an `x1` of int8."

- ops: npu_quant_matmul
  source: "op-plugin: op_plugin/ops/opapi/QuantMatmulKernelNpuOpApi.cpp"
  require:
    "all(size <= 65535 for size in group_sizes or [])":
      "No element of `group_sizes` may exceed 65535."

- ops: npu_quant_matmul
  source: &v5 "ops-nn: matmul/quant_batch_matmul_v4/docs/aclnnQuantMatmulV5.md"
  chips: [310P, A2]
  default: y_scale
  require:
    "not {x1_dtype, x2_dtype, scale_dtype, pertoken_scale_dtype} & {290, 291, 292, 293, 296, 297}":
      "Only the 950 has float8, HiFloat8 and float4."

- ops: npu_quant_matmul
  source: *v5
  chips: [950]
  when: "scale_dtype in (44, 293)"
  require:
    "pertoken_scale is not None": "A `scale` of float8_e8m0fnu needs `pertoken_scale`."
    "not group_sizes or (max(group_sizes[:2]) <= 1 and group_sizes[2] in (0, 32))":
      "With scales of float8_e8m0fnu, `group_sizes` has to be [1, 1, 32], or have zeros for those."
    "output_dtype in (5, 257, 15, 283, 6, 256)":
      "With scales of float8_e8m0fnu, `output_dtype` has to be float16, bfloat16 or float32."
