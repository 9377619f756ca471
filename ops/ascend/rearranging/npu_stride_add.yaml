- ops: npu_stride_add
  rule: operator-not-on-950
  source: "op-plugin: op_plugin_functions.yaml; Ascend/pytorch: torchnpugen/gen.py"
  chips: [950]

- ops: npu_stride_add
  source: "ops-math: math/stride_add/op_host/arch35/stride_add_tiling.cpp (5 dimensions in storage)"
  same_dtype: {other: self}
  ranks: {self: [4, 5]}
