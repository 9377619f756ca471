- ops: npu_roi_align npu_roi_alignbk
  source: >-
    ops-cv: objdetect/roi_align/op_graph/roi_align_proto.h and
    objdetect/roi_align_grad/op_graph/roi_align_grad_proto.h (stricter: only float32)
  dtypes: {self rois: f16 f32}
