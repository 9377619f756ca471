- ops: npu_attn_softmax_backward_
  source: >-
    op-plugin: op_plugin/ops/opapi/AttnSoftMaxBackwardKernelNpuOpApi.cpp; ops-nn:
    matmul/mat_mul_v3/op_host/op_api/aclnn_matmul.cpp (stricter: at most 6 dimensions)
  ranks: {values: [2, 8]}
