- ops: _npu_matmul_add_fp32
  source: "ascend-transformer-boost: ops_configs/atb_ops_info.ini"
  dtypes:
    x: f16 bf16
    C: f32
  same_dtype: {weight: x}
