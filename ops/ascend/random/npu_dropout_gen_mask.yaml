- ops: _npu_dropout_gen_mask
  source: "unconfirmed: assumed from similar operators; no statement of it was found in op-plugin"
  dtypes: {self: f16 bf16 f32}
