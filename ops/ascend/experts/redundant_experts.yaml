- ops: npu_moe_update_expert
  rule: operator-not-on-chip
  source: &def "ops-transformer: mc2/moe_update_expert/op_host/moe_update_expert_def.cpp"
  chips: [910A, 310P]

- ops: npu_moe_update_expert
  source: *def
  dtypes: {eplb_table: i32, expert_scales: f16 bf16 f32, pruning_threshold: f32}

- ops: npu_moe_update_expert
  source: "op-plugin: docs/zh/custom_APIs/torch_npu/torch_npu-npu_moe_update_expert.md"
  require:
    0 < expert_ids.shape[0] <= 512: "`expert_ids` needs 1 to 512 rows."
    0 < expert_ids.shape[1] <= 16: "`expert_ids` needs 1 to 16 columns."
    balance_mode != 0 or 2 <= world_size <= 768: "`world_size` has to be 2 to 768."

- ops: npu_fused_add_topk_div
  rule: ignored-argument
  source: &atb "op-plugin: test/test_custom_ops/test_fused_add_topk_div.py"
  when: not enable_expert_mapping
  without: mapping_num mapping_table

- ops: npu_fused_add_topk_div
  rule: ignored-argument
  source: *atb
  when: not is_norm
  without: scale
