- ops: >-
    npu_fused_cross_entropy_loss_with_max_sum
    npu_fused_linear_cross_entropy_loss_with_max_sum_backward npu_fused_linear_online_max_sum
  rule: operator-not-on-chip
  source: "op-plugin: the operator's page in docs/zh/custom_APIs, and its kernel's page"
  chips: [910A, 310P]

- ops: npu_fused_linear_online_max_sum
  source: "op-plugin: docs/zh/custom_APIs/torch_npu/torch_npu-npu_fused_linear_online_max_sum.md"
  dtypes: {input: f16 bf16}
  same_dtype: {weight: input}

- ops: npu_fused_cross_entropy_loss_with_max_sum
  source: "op-plugin: docs/zh/custom_APIs/torch_npu/torch_npu-npu_fused_cross_entropy_loss_with_max_sum.md"
  dtypes: {logits_max: f32}
  same_dtype: {sum_exp_logits predicted_logits: logits_max}
  values: {label_smoothing: [0]}
  default: input weight

- ops: npu_fused_linear_cross_entropy_loss_with_max_sum_backward
  source: "op-plugin: docs/zh/custom_APIs/torch_npu/torch_npu-npu_fused_linear_cross_entropy_loss_with_max_sum_backward.md"
  dtypes:
    input: f16 bf16
    grad softmax: f32
  same_dtype: {weight: input}
  default: label_smoothing
  require:
    "weight.shape[0] >= 128":
      "`weight` needs at least 128 rows."

- ops: npu_fused_linear_cross_entropy_loss_with_max_sum_backward
  source: "op-plugin: docs/zh/custom_APIs/torch_npu/torch_npu-npu_fused_linear_cross_entropy_loss_with_max_sum_backward.md"
  when: "softmax is None"
  dtypes: {logits_max sum_exp_logits: f32}
