- ops: &both npu_masked_causal_conv1d npu_masked_causal_conv1d_backward
  rule: operator-not-on-chip
  source: &page "op-plugin: docs/zh/custom_APIs/torch_npu/torch_npu-npu_masked_causal_conv1d.md"
  chips: [910A, 310P, A2]

- ops: *both
  source: *page
  dtypes: {input: f16 bf16}
  require:
    weight.shape[0] == 3: "`weight` has {weight.shape[0]} taps, but only 3 are accepted."
