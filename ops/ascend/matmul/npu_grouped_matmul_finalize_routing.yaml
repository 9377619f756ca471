- ops: npu_grouped_matmul_finalize_routing
  rule: operator-not-on-chip
  source: &page "op-plugin: the page of npu_grouped_matmul_finalize_routing"
  chips: [910A, 310P]

- ops: npu_grouped_matmul_finalize_routing
  source: *page
  dtypes:
    group_list: i64
    logit: f32
    row_index: i32 i64

- ops: npu_grouped_matmul_finalize_routing
  source: *page
  chips: [A2]
  dtypes:
    x: i8
    w: i8 i32
    pertoken_scale: f32
    shared_input: bf16
  default: x_dtype w_dtype scale_dtype pertoken_scale_dtype
  require:
    "(scale.dtype in (i64, u64)) == (w.dtype == i32)":
      "`scale` has to be int64 for a `w` of int4, and a float dtype for one of int8."
