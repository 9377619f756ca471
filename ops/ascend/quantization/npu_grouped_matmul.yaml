# The public kernel predates the 950's own checks, so most limits are given for the A2 alone.
# An `int` argument names a dtype by PyTorch's number or by the vendor's, which starts at 256.
- ops: npu_grouped_matmul
  rule: operator-not-on-chip
  source: "ops-transformer: gmm/grouped_matmul/op_host/grouped_matmul_def.cpp"
  chips: [910A]

- ops: npu_grouped_matmul.List
  source: &aclnn "ops-transformer: gmm/grouped_matmul/op_host/op_api/aclnn_grouped_matmul.cpp"
  chips: [310P]
  require:
    "group_list is not None and not isinstance(group_list, list)":
      "On this chip `group_list` has to be a tensor."

- ops: npu_grouped_matmul.default
  source: *aclnn
  chips: [310P]
  dtypes: {x weight: f16}
  values: {group_type: [0], group_list_type: [0, 1], act_type: [0]}
  require:
    "len(x) == len(weight) == 1": "On this chip `x` and `weight` take one tensor each."
    "weight[0].shape[-1] % 16 == 0": "The last size of `weight` has to be a multiple of 16."

- ops: npu_grouped_matmul.List
  rule: ignored-argument
  source: "op-plugin: GroupedMatmulKernelNpuOpApi.cpp"
  without: >-
    per_token_scale activation_input activation_quant_scale activation_quant_offset act_type
    group_list_type

- ops: npu_grouped_matmul.List
  rule: ignored-argument
  source: "op-plugin: GroupedMatmulKernelNpuOpApi.cpp"
  when: "group_type not in (None, -1, 0)"
  without: group_type

- ops: npu_grouped_matmul
  source: *aclnn
  ranks: {x: [2, 6]}
  require:
    "all(not each.format for each in x)": "`x` may not have an internal format."
    "all(not each.format or each.format.startswith('FRACTAL_NZ') for each in weight)":
      "The only internal format that `weight` may have is FRACTAL_NZ."
    "group_list is None or isinstance(group_list, list) or group_list.dtype == i64":
      "`group_list` has to be int64."

- ops: npu_grouped_matmul.default
  source: *aclnn
  when: "chip != '950' or x[0].dtype in (i8, i32) and x_dtype is None"
  dtypes: {per_token_scale: f32}

- ops: npu_grouped_matmul.default
  source: *aclnn
  chips: [A2]
  require:
    ? "all(each.dtype in (f16, bf16, f32, f64, i8, i32) for each in (x[0], weight[0])) and
      not {x_dtype, weight_dtype} & {290, 291, 292, 296, 297}"
    : "Only the 950 has float8, HiFloat8 and float4."

- ops: npu_grouped_matmul.default
  source: *aclnn
  require:
    ? "not any(each.numel for each in [*(activation_input or []), *(activation_quant_scale or []),
      *(activation_quant_offset or [])])"
    : "`activation_input`, `activation_quant_scale` and `activation_quant_offset` are reserved, and
      have to be None."
    "not act_type or x[0].dtype in (i8, i32)": "`act_type` needs an input of integers."
    "group_type != -1 or (split_item or 0) < 2": "`group_type` -1 needs a `split_item` of 0 or 1."
    "group_type != 0 or (split_item or 0) >= 2":
      "`group_type` 0 needs a `split_item` of 2 or 3, unless `group_list` is a list of ints."
    "group_type != 0 or len(weight) > 1 or weight[0].ndim == 3":
      "With `group_type` 0, a single `weight` needs 3 dimensions."
    "group_list.shape[0] <= 1024": "`group_list` may have at most 1024 entries."

- ops: npu_grouped_matmul.default
  source: *aclnn
  when: "group_type == 2"
  require:
    "x[0].is_transposed or x[0].numel == 0 or (x[0].is_contiguous and 1 in x[0].shape)":
      "With `group_type` 2, `x` has to be the transpose of a contiguous matrix, such as `a.t()`."
    "all(each.is_contiguous or not each.is_transposed for each in weight)":
      "With `group_type` 2, `weight` may not be transposed."
    "not weight[0].format": "With `group_type` 2, `weight` may not have an internal format."

- ops: npu_grouped_matmul.default
  source: *aclnn
  when: "group_type in (-1, 0)"
  require: &rows
    "all(each.is_contiguous or not each.is_transposed for each in x)":
      "`x` may be transposed only with `group_type` 2 and a tensor as `group_list`."
    ? "all(a.is_transposed == weight[0].is_transposed or 1 in a.shape + weight[0].shape or
      a.numel == 0 for a in weight)"
    : "Either all tensors of `weight` have to be transposed, or none."

- ops: npu_grouped_matmul.List
  source: *aclnn
  require: *rows

- ops: npu_grouped_matmul.List
  source: *aclnn
  ranks: {weight: 2}
  require:
    "x[0].dtype != f32": "An `x` of float32 needs a tensor as `group_list`, or `group_type` -1."
    "i32 not in (x[0].dtype, weight[0].dtype)":
      "An `x` or a `weight` of int4 needs a tensor as `group_list`."
    ? "(len(weight) > 1 and (len(x) == 1 or (split_item or 0) >= 2)) or
      all(each.is_contiguous or not each.is_transposed for each in weight)"
    : "`weight` may not be transposed if each tensor of `x` has its own result."

- ops: npu_grouped_matmul
  source: *aclnn
  when: "x[0].dtype in (f16, bf16, f32, f64)"
  let: {own: "{f16: (5, 257), bf16: (15, 283), f32: (6, 256), f64: ()}[x[0].dtype]"}
  require:
    "output_dtype in (None, x[0].dtype, *own)": "`output_dtype` has to be the dtype of `x`."
    "not antiquant_scale or not antiquant_scale[0].numel or x[0].dtype in (f16, bf16)":
      "`antiquant_scale` needs an input of float16 or bfloat16."
    ? "weight[0].dtype not in (i8, i32) or all(each.dtype in (x[0].dtype, u8) or not each.numel for
      each in [*(antiquant_scale or []), *(antiquant_offset or [])])"
    : "`antiquant_scale` and `antiquant_offset` need the dtype of `x`."
    ? "all(each.dtype == x[0].dtype or (x[0].dtype == bf16 and each.dtype in (f32, f64)) or not
      each.numel for each in bias or [])"
    : "`bias` needs the dtype of `x`, or float32 for an input of bfloat16."

- ops: npu_grouped_matmul
  source: *aclnn
  chips: [A2]
  require:
    "len(x) <= 128 and len(weight) <= 128": "`x` and `weight` may have at most 128 tensors each."
    ? "all(each.shape[-2 if each.is_transposed else -1] * (8 if each.dtype == i32 else 1) <= 65535
      for each in [*x, *weight])"
    : "The dimension of `x` and of `weight` that is contiguous in memory may have at most 65535
      elements."
    "x[0].dtype != bf16 or all(each.dtype != bf16 or not each.numel for each in bias or [])":
      "`bias` has to be float32 for an `x` of bfloat16."
    "group_list_type != 2 or isinstance(group_list, list) or x[0].dtype == weight[0].dtype == i8":
      "`group_list_type` 2 needs an `x` and a `weight` of int8."
    "not tuning_config or 0 <= tuning_config[0] <= max(each.shape[0] for each in x)":
      "The first element of `tuning_config` has to lie from 0 to the number of rows of `x`."

- ops: npu_grouped_matmul.default
  source: *aclnn
  chips: [A2]
  when: "weight[0].format"
  let:
    inner: "-2 if weight[0].is_transposed else -1"
    tile: "{i8: 32, i32: 8}[weight[0].dtype] if weight[0].dtype in (i8, i32) else 16"
  require:
    "weight[0].dtype != f32": "A `weight` of float32 may not be in FRACTAL_NZ."
    "all(each.shape[inner] % tile == 0 and each.shape[-3 - inner] % 16 == 0 for each in weight)":
      "A `weight` in FRACTAL_NZ has to fill whole tiles, of 16 rows of 32 bytes."

- ops: npu_grouped_matmul
  source: *aclnn
  chips: [A2]
  when: "x[0].dtype == weight[0].dtype == i8"
  let:
    needed: >-
      i64 if output_dtype in (None, i8, 1, 12, 258) else bf16 if output_dtype in (bf16, 15, 283)
      else f32 if output_dtype in (f16, 5, 257) else None
  require:
    "output_dtype not in (f32, 6, 256)": "`output_dtype` may not be float32 for an `x` of int8."
    "needed is None or all(each.dtype == needed for each in scale)":
      "`scale` has to be int64 for a result of int8, bfloat16 for one of bfloat16, and float32 for
      one of float16."
    ? "needed is None or all(each.ndim == weight[0].ndim - 1 and each.shape[-1] == w.shape[-1] for
      each, w in zip(scale, weight))"
    : "`scale` needs exactly one value for each column of each weight."
    "all(each.dtype in (i32, bf16) or not each.numel for each in bias or [])":
      "`bias` has to be int32 or bfloat16 for an `x` of int8."
    "needed is None or not any(each.numel for each in offset or [])":
      "`offset` has to be None for a `weight` of int8."

- ops: npu_grouped_matmul.default
  source: *aclnn
  chips: [A2]
  when: "x[0].dtype == weight[0].dtype and per_token_scale and per_token_scale[0].numel"
  ranks: {per_token_scale: 1}
  require:
    "len(x) == 1": "`per_token_scale` needs a single tensor in `x`."

- ops: npu_grouped_matmul.default
  source: *aclnn
  chips: [A2]
  when: "x[0].dtype == weight[0].dtype == i32"
  dtypes: {scale: i64 u64}
  values: {group_type: [0]}
  require:
    "output_dtype in (5, 257, 15, 283)":
      "`output_dtype` has to be float16 or bfloat16 for an `x` of int4."
    "len(x) == len(weight) == 1": "For int4, `x` and `weight` take one tensor each."
    "not any(each.numel for each in bias or [])": "`bias` has to be None for an `x` of int4."

- ops: npu_grouped_matmul.default
  source: "ops-transformer: gmm/grouped_matmul/op_host/grouped_matmul_def.cpp"
  chips: [A2]
  when: "x[0].dtype == i8 and weight[0].dtype == i32"
  dtypes: {scale: i64 u64}
  require:
    "output_dtype in (5, 257, 15, 283)":
      "`output_dtype` has to be float16 or bfloat16 for int8 times int4."

- ops: npu_grouped_matmul
  source: *aclnn
  chips: [A2]
  when: "x[0].dtype in (f16, bf16) and weight[0].dtype == i8"
  require:
    "not antiquant_scale or antiquant_offset":
      "A `weight` of int8 needs `antiquant_offset` as well as `antiquant_scale`."
    ? "all(each.ndim == w.ndim - 1 and each.shape[-1] == w.shape[-1] for each, w in
      zip(antiquant_scale, weight))"
    : "For a `weight` of int8, `antiquant_scale` needs exactly one value for each column. Scales per
      group need int4."
