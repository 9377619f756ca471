- ops: npu_attn_softmax_backward_
  source: "unconfirmed: assumed from similar operators; no statement of it was found in op-plugin"
  ranks: {values: [2, 8]}
