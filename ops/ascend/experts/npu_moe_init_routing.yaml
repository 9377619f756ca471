- ops: npu_moe_init_routing
  rule: operator-not-on-chip
  source: "op-plugin: the operator's page in docs/zh/custom_APIs, and its kernel's page"
  chips: [910A, 310P]

- ops: npu_moe_init_routing
  source: "op-plugin: docs/zh/custom_APIs/torch_npu/torch_npu-npu_moe_init_routing.md"
  dtypes:
    x: f16 bf16 f32
    row_idx expert_idx: i32
