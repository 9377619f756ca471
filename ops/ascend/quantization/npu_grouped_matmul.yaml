- ops: npu_grouped_matmul
  rule: operator-not-on-chip
  source: "op-plugin: the operator's page in docs/zh/custom_APIs, and its kernel's page"
  chips: [910A]

- ops: npu_grouped_matmul
  rule: option-not-on-chip
  source: "op-plugin: the operator's page in docs/zh/custom_APIs"
  chips: [310P]
  dtypes: {x weight: f16}
  without: scale antiquant_scale antiquant_offset tuning_config act_type

- ops: npu_grouped_matmul.List
  rule: ignored-argument
  source: "op-plugin: GroupedMatmulKernelNpuOpApi.cpp"
  without: per_token_scale activation_input act_type group_list_type

- ops: npu_grouped_matmul
  source: "op-plugin: docs/zh/custom_APIs/torch_npu/torch_npu-npu_grouped_matmul.md"
  require:
    "all(each.ndim <= 6 for each in x)":
      "Each tensor of `x` may have at most 6 dimensions."
    "not (activation_input or activation_quant_scale or activation_quant_offset)":
      "`activation_input`, `activation_quant_scale` and `activation_quant_offset` are reserved, and have to be None."
    "all(each.dtype in (f32, f64) for each in per_token_scale or [])":
      "`per_token_scale` has to be float32."
    "group_list is None or isinstance(group_list, list) or group_list.dtype == i64":
      "`group_list` has to be int64."

- ops: npu_grouped_matmul
  source: "op-plugin: docs/zh/custom_APIs/torch_npu/torch_npu-npu_grouped_matmul.md"
  when: "x[0].dtype in (f16, bf16, f32, f64)"
  require:
    "output_dtype in (None, x[0].dtype, *{f16: (5, 257), bf16: (15, 283), f32: (6, 256), f64: ()}[x[0].dtype])":
      "`output_dtype` has to be the dtype of `x`."
    "not antiquant_scale or x[0].dtype in (f16, bf16)":
      "`antiquant_scale` needs an input of float16 or bfloat16."
    "all(each.dtype == x[0].dtype for each in [*(antiquant_scale or []), *(antiquant_offset or [])])":
      "`antiquant_scale` and `antiquant_offset` need the dtype of `x`."
    "all(each.dtype == x[0].dtype or (x[0].dtype == bf16 and each.dtype in (f32, f64)) for each in bias or [])":
      "`bias` needs the dtype of `x`, or float32 for an input of bfloat16."

- ops: npu_grouped_matmul
  source: "op-plugin: docs/zh/custom_APIs/torch_npu/torch_npu-npu_grouped_matmul.md"
  when: "(output_dtype or x[0].dtype) in (i8, 1, 12, 258)"
  require:
    "all(each.dtype == i64 for each in scale or [])":
      "A result of int8 needs a `scale` of int64."

- ops: npu_grouped_matmul
  source: "ops-transformer: gmm/grouped_matmul/op_host/op_api/aclnn_grouped_matmul.cpp"
  require:
    "not act_type or x[0].dtype in (i8, i32)":
      "`act_type` needs an input of integers."

- ops: npu_grouped_matmul.List
  source: "ops-transformer: gmm/grouped_matmul/op_host/op_api/aclnn_grouped_matmul.cpp"
  require:
    "all(each.ndim == 2 for each in weight)":
      "With a `group_list` of ints, each tensor of `weight` needs 2 dimensions."
