- ops: npu_moe_init_routing_v2
  rule: operator-not-on-chip
  source: "op-plugin: the operator's page in docs/zh/custom_APIs, and its kernel's page"
  chips: [910A]

- ops: npu_moe_init_routing_v2
  rule: option-not-on-chip
  source: "op-plugin: the operator's page in docs/zh/custom_APIs"
  chips: [310P]
  without: quant_mode drop_pad_mode expert_capacity

- ops: npu_moe_init_routing_v2
  source: "op-plugin: docs/zh/custom_APIs/torch_npu/torch_npu-npu_moe_init_routing_v2.md"
  dtypes:
    x: f16 bf16 f32 i8
    expert_idx: i32
  ranges: {expert_num: [0, 10240]}
  require:
    "drop_pad_mode != 1 or expert_idx.numel == 0 or expert_capacity <= x.shape[0]":
      "`expert_capacity` may not exceed the number of tokens."

- ops: npu_moe_init_routing_v2
  source: "op-plugin: docs/zh/custom_APIs/torch_npu/torch_npu-npu_moe_init_routing_v2.md"
  when: "x.shape[0] > 0"
  dtypes: {scale offset: f32}

- ops: npu_moe_init_routing_quant
  source: >-
    ops-transformer: moe/moe_init_routing_quant_v2/op_host/moe_init_routing_quant_v2_def.cpp
    (stricter: no int8)
  dtypes:
    x: f16 bf16 f32 i8
    expert_idx: i32

- ops: npu_moe_init_routing_quant
  source: "unconfirmed: the upper limit is assumed from the page of npu_moe_init_routing_v2"
  ranges: {expert_num: [0, 10240]}

- ops: npu_moe_init_routing_quant
  source: >-
    ops-transformer: moe/moe_init_routing_quant_v2/op_host/moe_init_routing_quant_v2_tiling_base.cpp
  require:
    "drop_pad_mode != 1 or expert_idx.numel == 0 or expert_capacity <= x.shape[0]":
      "`expert_capacity` may not exceed the number of tokens."

- ops: npu_moe_init_routing_quant
  source: "ops-transformer: moe/moe_init_routing_quant_v2/op_host/moe_init_routing_quant_v2_def.cpp"
  when: "x.shape[0] > 0"
  dtypes: {scale offset: f32}

- ops: npu_moe_init_routing_v2
  source: "op-plugin: docs/zh/custom_APIs/torch_npu/torch_npu-npu_moe_init_routing_v2.md"
  when: "expert_tokens_num_type == 2"
  ranges: {expert_num: [0, 5120]}

- ops: npu_moe_init_routing_v2
  source: >-
    ops-transformer: moe/moe_init_routing_v3/docs/aclnnMoeInitRoutingV3.md; op-plugin:
    docs/zh/custom_APIs/torch_npu/torch_npu-npu_moe_init_routing_v2.md
  when: "drop_pad_mode == 1"
  values: {row_idx_type: [0]}
  require:
    "list(active_expert_range) in ([], [0, expert_num])":
      "With drop_pad_mode=1, `active_expert_range` has to hold all experts."
