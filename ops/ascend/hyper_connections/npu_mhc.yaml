- ops: npu_mhc_pre npu_mhc_pre_backward npu_mhc_post npu_mhc_post_backward
  rule: operator-not-on-chip
  source: &pages "op-plugin: the pages of npu_mhc_pre and npu_mhc_post, and their wrappers"
  chips: [910A, 310P, A2]

- ops: npu_mhc_pre npu_mhc_pre_backward npu_mhc_post npu_mhc_post_backward
  source: *pages
  dtypes: {x: f16 bf16, phi alpha bias gamma h_res h_post: f32}

- ops: npu_mhc_pre
  source: *pages
  require:
    x.shape[-2] in (4, 6, 8): "`x` has {x.shape[-2]} streams, but only 4, 6 or 8 are accepted."
    x.shape[-1] % 16 == 0 and x.shape[-1] <= 16384:
      The last size of `x` has to be a multiple of 16, up to 16384.
