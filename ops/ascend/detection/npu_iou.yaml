- ops: npu_ptiou
  rule: operator-not-on-950
  source: "op-plugin: op_plugin_functions.yaml; Ascend/pytorch: torchnpugen/gen.py"
  chips: [950]

- ops: npu_iou npu_ptiou
  source: "unconfirmed: assumed from similar operators; no statement of it was found in op-plugin"
  dtypes: {bboxes gtboxes: f16 f32}
