- ops: npu_ps_roi_pooling npu_ps_roi_pooling_backward
  rule: operator-not-on-950
  source: "op-plugin: op_plugin_functions.yaml; Ascend/pytorch: torchnpugen/gen.py"
  chips: [950]

- ops: npu_ps_roi_pooling npu_ps_roi_pooling_backward
  source: "op-plugin: docs/zh/custom_APIs/torch_npu/（beta）torch_npu-npu_ps_roi_pooling.md"
  ranges: {group_size: [1, 127]}

- ops: npu_ps_roi_pooling
  source: "unconfirmed: assumed from similar operators; no statement of it was found in op-plugin"
  dtypes: {self rois: f16 f32}

- ops: npu_ps_roi_pooling_backward
  source: "unconfirmed: assumed from similar operators; no statement of it was found in op-plugin"
  dtypes: {output_grad rois: f16 f32}
