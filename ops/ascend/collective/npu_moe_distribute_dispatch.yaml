- ops: &both npu_moe_distribute_dispatch npu_moe_distribute_dispatch_v2
  rule: operator-not-on-chip
  source: &host "ops-transformer: mc2/moe_distribute_dispatch_v2/op_host"
  chips: [910A, 310P]

- ops: *both
  source: *host
  dtypes: {expert_ids: i32, expert_scales: f32}
  ranges: {ep_world_size: [2, 1024], moe_expert_num: [1, 1024], shared_expert_num: [0, 4]}
  require:
    expert_ids.shape[1] <= 16: "`expert_ids` may have at most 16 columns."

# The 910B and the 910_93 have limits of their own, and these are the wider of the two.
- ops: *both
  source: >-
    ops-transformer: mc2/moe_distribute_dispatch_v2/op_host; op-plugin:
    docs/zh/custom_APIs/torch_npu/torch_npu-npu_moe_distribute_dispatch_v2.md
  chips: [A2]
  dtypes: {x: f16 bf16 i32, scales: f32}
  ranges: {quant_mode: [0, 2], ep_world_size: [2, 768]}
  values: {comm_alg: ["", fullmesh, fullmesh_v1, fullmesh_v2, hierarchy]}
  require:
    x.shape[0] <= 512: "`x` may have at most 512 tokens."
    x.shape[1] <= 10240: "`x` may have at most 10240 columns."
    x.shape[1] % 32 == 0 or 1024 <= x.shape[1] <= 8192:
      The columns of `x` have to be a multiple of 32, or 1024 to 8192 on a 910_93.
