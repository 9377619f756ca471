- ops: npu_add_layer_norm npu_add_layer_norm_backward
  source: "unconfirmed: assumed from similar operators; no statement of it was found in op-plugin"
  ranks: {x1: [1, 8]}

- ops: npu_deep_norm npu_deep_norm_backward
  source: "unconfirmed: assumed from similar operators; no statement of it was found in op-plugin"
  same_dtype: {gx: x}
  ranks: {x: [1, 8]}
