- ops: &both npu_fused_causal_conv1d npu_fused_causal_conv1d_v2
  rule: operator-not-on-chip
  source: &page "op-plugin: docs/zh/custom_APIs/torch_npu/torch_npu-npu_fused_causal_conv1d.md"
  chips: [910A, 310P, A2]

- ops: *both
  source: *page
  dtypes:
    x: f16 bf16
    query_start_loc cache_indices num_accepted_tokens num_computed_tokens: i32
    block_idx_first_scheduled_token block_idx_last_scheduled_token initial_state_idx: i32
  require:
    weight.shape[0] == 3: "`weight` has {weight.shape[0]} taps, but only 3 are accepted."
    x.shape[-1] in range(64, 16385, 16):
      "`x` has {x.shape[-1]} channels, but only multiples of 16 from 64 to 16384 are accepted."

- ops: *both
  rule: ignored-argument
  source: *page
  without: initial_state_mode bias
  require:
    activation in (None, 'None'): The card ignores `activation`.
    run_mode in (None, 0): The card ignores `run_mode`.
    conv_mode in (None, 'default', 'pangu'): The card takes an unknown `conv_mode` as 'default'.
