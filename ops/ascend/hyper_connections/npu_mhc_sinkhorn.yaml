- ops: npu_mhc_sinkhorn npu_mhc_sinkhorn_backward
  rule: operator-not-on-chip
  source: &page "op-plugin: docs/zh/custom_APIs/torch_npu/torch_npu-npu_mhc_sinkhorn.md"
  chips: [910A, 310P, A2]

- ops: npu_mhc_sinkhorn
  source: *page
  ranges: {num_iters: [1, 100]}
  require:
    x.shape[-1] in (4, 6, 8): "`x` has {x.shape[-1]} columns, but only 4, 6 or 8 are accepted."
