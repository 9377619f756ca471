- ops: npu_advance_step_flashattn
  rule: operator-not-on-chip
  source: &page "op-plugin: docs/zh/custom_APIs/torch_npu/torch_npu-npu_advance_step_flashattn.md"
  chips: [910A, 310P]

- ops: npu_advance_step_flashattn
  rule: option-not-on-chip
  source: *page
  when: spec_token is None
  require:
    num_seqs > num_queries: Without `spec_token`, `num_seqs` has to exceed `num_queries`.
