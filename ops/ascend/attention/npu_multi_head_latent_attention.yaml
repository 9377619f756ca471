- ops: npu_multi_head_latent_attention _npu_multi_head_latent_attention_get_workspace
  source: "op-plugin: op_plugin/python/atb/_atb_api_docs.py"
  dtypes: {q_nope: f16 bf16 i8}

- ops: npu_multi_head_latent_attention _npu_multi_head_latent_attention_get_workspace
  source: >-
    ascend-transformer-boost:
    src/ops/ops_infer/multi_latent_attention/multi_latent_attention_operation.cpp
  ranges: {q_headnum: [null, 128]}

- ops: npu_ring_mla
  rule: operator-not-on-chip
  source: &docs "op-plugin: op_plugin/python/atb/_atb_api_docs.py"
  chips: [910A, 310P]

- ops: npu_ring_mla
  source: *docs
  dtypes: {q_nope: f16 bf16}
  require:
    (q_nope.shape[2], q_rope.shape[2], value.shape[2]) == (128, 64, 128):
      The head sizes have to be 128 for `q_nope` and `value`, and 64 for `q_rope`.

- ops: npu_ring_mla
  source: "op-plugin: op_plugin/ops/atb/RingMlaAtb.cpp"
  require:
    not seqlen.on_device: "`seqlen` has to be on the CPU."

- ops: npu_ring_mla
  rule: ignored-argument
  source: *docs
  when: calc_type != 'calc_type_default'
  without: pre_out prev_lse
