- ops: batch_norm_gather_stats_update
  source: >-
    unconfirmed: op-plugin: op_plugin/ops/opapi/BatchNormGatherStatsUpdateKernelNpuOpApi.cpp checks
    the least rank, but accepts more than 8 dimensions
  ranks: {input: [2, 8]}
