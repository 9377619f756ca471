- ops: npu_max npu_min npu_sort_v2
  rule: operator-not-on-950
  source: "op-plugin: op_plugin_functions.yaml; Ascend/pytorch: torchnpugen/gen.py"
  chips: [950]
