- ops: npu_ifmr
  rule: operator-not-on-950
  source: "op-plugin: op_plugin_functions.yaml; Ascend/pytorch: torchnpugen/gen.py"
  chips: [950]

- ops: npu_ifmr
  source: "unconfirmed: assumed from similar operators; no statement of it was found in op-plugin"
  dtypes:
    data: f16 f32
    cumsum: i32
  same_dtype: {data_min data_max: data}
