- ops: npu_gelu
  source: "op-plugin: docs/zh/custom_APIs/torch_npu/torch_npu-npu_gelu.md"
  ranks: {self: [0, 8]}
