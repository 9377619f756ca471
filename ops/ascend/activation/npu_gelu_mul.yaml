- ops: npu_gelu_mul
  source: "op-plugin: docs/zh/custom_APIs/torch_npu/torch_npu-npu_gelu_mul.md"
  ranks: {input: [2, 8]}
  require:
    "2 <= input.shape[-1] <= 1024":
      "The last size of `input` has to be 2 to 1024."
