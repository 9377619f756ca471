- ops: npu_stride_add
  rule: operator-not-on-950
  source: "op-plugin: op_plugin_functions.yaml; Ascend/pytorch: torchnpugen/gen.py"
  chips: [950]

- ops: npu_stride_add
  source: "unconfirmed: assumed from similar operators; no statement of it was found in op-plugin"
  same_dtype: {other: self}
  ranks: {self: [4, 5]}
