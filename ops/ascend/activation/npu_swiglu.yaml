- ops: npu_swiglu npu_swiglu_backward
  rule: operator-not-on-chip
  source: "op-plugin: the operator's page in docs/zh/custom_APIs, and its kernel's page"
  chips: [910A]

- ops: npu_swiglu npu_swiglu_backward
  source: "op-plugin: docs/zh/custom_APIs/torch_npu/（beta）torch_npu-npu_swiglu.md"
  ranks: {self: [1, 8]}
  non_empty: self
