- ops: npu_alltoallv_gmm npu_gmm_alltoallv npu_all_to_all_matmul npu_matmul_all_to_all
  rule: operator-not-on-chip
  source: &pages "op-plugin: the operators' pages in docs/zh/custom_APIs/torch_npu"
  chips: [910A, 310P]

- ops: npu_alltoallv_quant_gmm npu_quant_gmm_alltoallv
  rule: operator-not-on-chip
  source: *pages
  chips: [910A, 310P, A2]

- ops: npu_alltoallv_gmm npu_gmm_alltoallv
  source: *pages
  dtypes: {gmm_x mm_x: f16 bf16}
  require:
    gmm_weight.shape[0] <= 32: A rank may have at most 32 experts.
    len(send_counts) <= 256: There may be at most 256 experts on all ranks.
    max(gmm_weight.shape) < 65536: Each size of `gmm_weight` has to be below 65536.

- ops: npu_alltoallv_gmm npu_gmm_alltoallv
  source: *pages
  chips: [A2]
  values: {ep_world_size: [8, 16, 32, 64, 128]}

- ops: npu_alltoallv_quant_gmm
  source: *pages
  values: {ep_world_size: [2, 4, 8, 16, 32, 64, 128, 256]}
  dtypes: {gmm_x gmm_weight mm_x mm_weight: f8 u8 i8}

- ops: npu_all_to_all_matmul npu_matmul_all_to_all
  source: >-
    op-plugin: AlltoAllMatmulKernelNpuOpApi.cpp, MatmulAlltoAllKernelNpuOpApi.cpp and the operators'
    pages
  dtypes: {x1: f16 bf16}
  values: {world_size: [2, 4, 8, 16]}
  non_empty: x2
  require:
    x2.shape[0] <= 65535: "`x2` may have at most 65535 rows."
