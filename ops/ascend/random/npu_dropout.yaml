- ops: >-
    _dropout_with_byte_mask _dropout_with_byte_mask_backward npu_dropout_do_mask
    npu_dropout_with_add_softmax npu_dropout_with_add_softmax_backward
  rule: operator-not-on-950
  source: "op-plugin: op_plugin_functions.yaml; Ascend/pytorch: torchnpugen/gen.py"
  chips: [950]

- ops: npu_dropout_with_add_softmax
  source: "ops-nn: common/inc/op_graph/op_nn_proto_extend.h"
  same_dtype: {x1: self}
