- ops: npu_rotated_iou
  rule: ignored-argument
  source: "op-plugin: RotatedIouKernelNpu.cpp"
  without: v_threshold e_threshold

- ops: npu_rotated_iou
  source: "op-plugin: RotatedIouKernelNpu.cpp and the operator's page"
  dtypes: {self query_boxes: f16 f32}
  require:
    query_boxes.shape[1] <= 1600: "`query_boxes` may have at most 1600 boxes in each sample."
