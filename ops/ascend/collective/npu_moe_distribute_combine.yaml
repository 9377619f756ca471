- ops: &all >-
    npu_moe_distribute_combine npu_moe_distribute_combine_v2
    npu_moe_distribute_combine_add_rms_norm
  rule: operator-not-on-chip
  source: &host "ops-transformer: mc2/moe_distribute_combine_v2/op_host"
  chips: [910A, 310P]

- ops: *all
  source: *host
  dtypes: {expand_x: f16 bf16, expert_ids: i32, expert_scales: f32}
  ranges: {ep_world_size: [2, 1024], moe_expert_num: [1, 1024], shared_expert_num: [0, 4]}
  require:
    expert_ids.shape[1] <= 16: "`expert_ids` may have at most 16 columns."

- ops: *all
  source: "op-plugin: docs/zh/custom_APIs/torch_npu/torch_npu-npu_moe_distribute_combine_v2.md"
  chips: [A2]
  values:
    comm_quant_mode: [0, 2]
    comm_alg: ["", fullmesh, fullmesh_v1, fullmesh_v2, hierarchy]
  require:
    expert_ids.shape[0] <= 512: There may be at most 512 tokens.
