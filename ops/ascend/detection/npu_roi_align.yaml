- ops: npu_roi_align npu_roi_alignbk
  source: "unconfirmed: assumed from similar operators; no statement of it was found in op-plugin"
  dtypes: {self rois: f16 f32}
