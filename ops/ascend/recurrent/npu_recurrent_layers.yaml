- ops: npu_lstm npu_gru
  source: "op-plugin: the pages of npu_lstm and npu_gru"
  dtypes: {input weight bias h c hx weight_input weight_hidden bias_input bias_hidden: f16 f32}

- ops: npu_lstm npu_gru
  rule: ignored-argument
  source: "op-plugin: LstmKernelNpu.cpp and GruKernelNpu.cpp"
  require:
    num_layers == 1 and not (dropout or bidirectional or batch_first):
      The card ignores `num_layers`, `dropout`, `bidirectional` and `batch_first`.
