- ops: npu_masked_softmax_with_rel_pos_bias
  rule: operator-not-on-chip
  source: "op-plugin: the operator's page in docs/zh/custom_APIs, and its kernel's page"
  chips: [910A]

- ops: npu_masked_softmax_with_rel_pos_bias
  source: "unconfirmed: assumed from similar operators; no statement of it was found in op-plugin"
  same_dtype: {atten_mask relative_pos_bias: x}
  non_empty: x
