- ops: &all >-
    npu_recurrent_gated_delta_rule npu_recurrent_gated_delta_rule_functional
    npu_chunk_gated_delta_rule
  rule: operator-not-on-chip
  source: &pages "op-plugin: docs/zh/custom_APIs/torch_npu/torch_npu-npu_*_gated_delta_rule.md"
  chips: [910A, 310P]

- ops: *all
  source: *pages
  dtypes:
    query beta: bf16
    state initial_state: bf16 f32
    g gk: f32
    actual_seq_lengths ssm_state_indices num_accepted_tokens: i32

- ops: npu_recurrent_gated_delta_rule npu_recurrent_gated_delta_rule_functional
  source: *pages
  require:
    value.shape[1] <= 256: "`value` has {value.shape[1]} heads, but at most 256 are accepted."
    max(key.shape[2], value.shape[2]) <= 512: A head of `key` or `value` has over 512 features.

- ops: npu_chunk_gated_delta_rule
  source: *pages
  require:
    value.shape[1] <= 64: "`value` has {value.shape[1]} heads, but at most 64 are accepted."
    max(key.shape[2], value.shape[2]) <= 128: A head of `key` or `value` has over 128 features.

- ops: *all
  rule: option-not-on-chip
  source: *pages
  chips: [A2]
  dtypes: {state initial_state: bf16}
