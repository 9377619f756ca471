- ops: npu_softmax_cross_entropy_with_logits npu_softmax_cross_entropy_with_logits_backward
  rule: operator-not-on-950
  source: "op-plugin: op_plugin_functions.yaml; Ascend/pytorch: torchnpugen/gen.py"
  chips: [950]
