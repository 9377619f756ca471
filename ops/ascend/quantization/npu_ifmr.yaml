- ops: npu_ifmr
  rule: operator-not-on-950
  source: "op-plugin: op_plugin_functions.yaml; Ascend/pytorch: torchnpugen/gen.py"
  chips: [950]

- ops: npu_ifmr
  source: "ops-nn: quant/ifmr/op_host/ifmr_def.cpp"
  dtypes:
    data: f16 f32
    cumsum: i32
  same_dtype: {data_min data_max: data}
