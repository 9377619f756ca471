- ops: npu_cross_entropy_loss npu_cross_entropy_loss_backward
  rule: operator-not-on-chip
  source: "op-plugin: the operator's page in docs/zh/custom_APIs, and its kernel's page"
  chips: [910A, 310P]

- ops: npu_cross_entropy_loss npu_cross_entropy_loss_backward
  source: "op-plugin: docs/zh/custom_APIs/torch_npu/torch_npu-npu_cross_entropy_loss.md"
  dtypes:
    target: i64
    weight: f32
  default: lse_square_scale_for_zloss
  require:
    "label_smoothing < 1":
      "`label_smoothing` has to be less than 1."

- ops: npu_cross_entropy_loss
  source: "op-plugin: docs/zh/custom_APIs/torch_npu/torch_npu-npu_cross_entropy_loss.md"
  default: return_zloss
  non_empty: input
  require:
    "input.ndim != 2 or ignore_index < input.shape[1]":
      "`ignore_index` has to be less than the number of classes."

- ops: npu_cross_entropy_loss_backward
  source: "op-plugin: docs/zh/custom_APIs/torch_npu/torch_npu-npu_cross_entropy_loss.md"
  non_empty: log_prob
  require:
    "log_prob.ndim != 2 or ignore_index < log_prob.shape[1]":
      "`ignore_index` has to be less than the number of classes."
    "all(each is None or each.numel == 0 for each in (grad_zloss, lse_for_zloss))":
      "`grad_zloss` and `lse_for_zloss` are reserved, and have to be None or empty."
