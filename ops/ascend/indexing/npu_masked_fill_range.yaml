- ops: npu_masked_fill_range
  rule: operator-not-on-950
  source: "op-plugin: op_plugin_functions.yaml; Ascend/pytorch: torchnpugen/gen.py"
  chips: [950]

- ops: npu_masked_fill_range
  source: "op-plugin: op_plugin/ops/aclops/MaskedFillRangeKernelNpu.cpp"
  same_dtype: {value: self}

- ops: npu_masked_fill_range
  source: "unconfirmed: assumed from similar operators; no statement of it was found in op-plugin"
  dtypes: {start end: i32}
  ranks: {self: [1, 8]}
