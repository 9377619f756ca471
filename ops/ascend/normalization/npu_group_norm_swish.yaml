- ops: npu_group_norm_swish npu_group_norm_swish_grad
  rule: operator-not-on-chip
  source: "op-plugin: the operator's page in docs/zh/custom_APIs, and its kernel's page"
  chips: [910A, 310P]

- ops: npu_group_norm_silu
  rule: operator-not-on-chip
  source: "op-plugin: the operator's page in docs/zh/custom_APIs, and its kernel's page"
  chips: [910A]

- ops: npu_group_norm_silu
  source: "op-plugin: docs/zh/custom_APIs/torch_npu/torch_npu-npu_group_norm_silu.md"
  ranks: {input: [2, 8]}
  non_empty: input
  require:
    "weight is None or weight.dtype == input.dtype or (weight.dtype == f32 and input.dtype != f64)":
      "`weight` has to be float32, or of the dtype of `input`."
    "bias is None or bias.dtype == input.dtype or (bias.dtype == f32 and input.dtype != f64)":
      "`bias` has to be float32, or of the dtype of `input`."
    "weight is None or bias is None or bias.dtype == weight.dtype":
      "`bias` needs the dtype of `weight`."

- ops: npu_group_norm_swish
  source: "op-plugin: docs/zh/custom_APIs/torch_npu/torch_npu-npu_group_norm_swish.md"
  same_dtype: {weight bias: input}
  ranks: {input: [2, 8]}

- ops: npu_group_norm_swish
  source: "ops-nn: norm/group_norm_swish/docs/aclnnGroupNormSwish.md"
  non_empty: input

- ops: npu_group_norm_swish_grad
  source: >-
    ops-nn: norm/group_norm_swish_grad/docs/aclnnGroupNormSwishGrad.md (stricter: one dtype for all)
  same_dtype: {bias: weight}
  ranks: {input: [2, 8]}
  non_empty: input
  require:
    "weight.dtype == input.dtype or (weight.dtype == f32 and input.dtype != f64)":
      "`weight` has to be float32, or of the dtype of `input`."
