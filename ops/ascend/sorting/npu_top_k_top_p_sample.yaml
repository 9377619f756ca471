- ops: npu_top_k_top_p_sample
  rule: operator-not-on-chip
  source: &page "op-plugin: docs/zh/custom_APIs/torch_npu/torch_npu-npu_top_k_top_p_sample.md"
  chips: [910A, 310P]

- ops: npu_top_k_top_p_sample
  source: *page
  dtypes: {logits: f16 bf16 f32, top_k: i32, q: f32 i64}
  same_dtype: {top_p: logits}

- ops: npu_top_k_top_p_sample
  rule: ignored-argument
  source: "op-plugin: TopKTopPSampleKernelNpuOpApi.cpp"
  when: post_sample == 'multiNomial'
  without: q
