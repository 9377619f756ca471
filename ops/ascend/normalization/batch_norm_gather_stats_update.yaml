- ops: batch_norm_gather_stats_update
  source: "unconfirmed: assumed from similar operators; no statement of it was found in op-plugin"
  ranks: {input: [2, 8]}
