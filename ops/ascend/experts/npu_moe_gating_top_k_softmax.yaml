- ops: npu_moe_gating_top_k_softmax
  rule: operator-not-on-chip
  source: "op-plugin: the operator's page in docs/zh/custom_APIs, and its kernel's page"
  chips: [910A, 310P]

- ops: npu_moe_gating_top_k_softmax
  source: "op-plugin: docs/zh/custom_APIs/torch_npu/torch_npu-npu_moe_gating_top_k_softmax.md"
  ranks: {x: [2, 3]}
  ranges: {k: [0, 1024]}

- ops: npu_moe_gating_top_k_softmax_v2
  source: "op-plugin: op_plugin/ops/opapi/MoeGatingTopKSoftmaxV2KernelNpuOpApi.cpp"
  ranks: {x: [2, 3]}

- ops: npu_moe_gating_top_k_softmax_v2
  source: "unconfirmed: assumed from similar operators; no statement of it was found in op-plugin"
  ranges: {k: [0, 1024]}
