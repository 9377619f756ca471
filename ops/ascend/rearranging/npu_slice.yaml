- ops: npu_broadcast npu_pad npu_slice
  rule: operator-not-on-950
  source: "op-plugin: op_plugin_functions.yaml; Ascend/pytorch: torchnpugen/gen.py"
  chips: [950]

- ops: npu_pad
  source: "unconfirmed: assumed from similar operators; no statement of it was found in op-plugin"
  ranks: {input: [1, 8]}
  require:
    "all(each >= 0 for each in paddings)":
      "No element of `paddings` may be negative."
