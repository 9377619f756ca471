- ops: _npu_matmul_add_fp32
  source: "unconfirmed: assumed from similar operators; no statement of it was found in op-plugin"
  dtypes:
    x: f16 bf16
    C: f32
  same_dtype: {weight: x}
