- ops: npu_moe_re_routing
  rule: operator-not-on-chip
  source: "op-plugin: the operator's page in docs/zh/custom_APIs, and its kernel's page"
  chips: [910A, 310P]

- ops: npu_moe_re_routing
  source: "op-plugin: docs/zh/custom_APIs/torch_npu/torch_npu-npu_moe_re_routing.md"
  dtypes:
    tokens: f16 bf16 i8
    per_token_scales: f32
  values: {expert_token_num_type: [1]}
