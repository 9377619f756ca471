- ops: npu_moe_compute_expert_tokens
  rule: operator-not-on-chip
  source: "op-plugin: the operator's page in docs/zh/custom_APIs, and its kernel's page"
  chips: [910A, 310P]

- ops: npu_moe_compute_expert_tokens
  source: "op-plugin: docs/zh/custom_APIs/torch_npu/torch_npu-npu_moe_compute_expert_tokens.md"
  dtypes: {sorted_expert_for_source_row: i32}
  ranges: {num_expert: [1, 2048]}
  require:
    "sorted_expert_for_source_row.numel < 2**24":
      "`sorted_expert_for_source_row` needs fewer than 2^24 elements."
