- ops: npu_scaled_masked_softmax
  source: "op-plugin: docs/zh/custom_APIs/torch_npu/torch_npu-npu_scaled_masked_softmax.md"
  dtypes: {mask: bool}
  ranks: {x: 4}
  require:
    "all(0 < size <= 4096 and size % 32 == 0 for size in x.shape[2:])":
      "Each of the last two sizes of `x` has to be a multiple of 32, from 32 to 4096."
    "not fixed_triu_mask":
      "`fixed_triu_mask` is reserved, and has to be False."

- ops: npu_scaled_masked_softmax_backward
  source: "op-plugin: docs/zh/custom_APIs/torch_npu/torch_npu-npu_scaled_masked_softmax.md"
  dtypes: {mask: bool}
  ranks: {y: 4}
  require:
    "all(0 < size <= 4096 and size % 32 == 0 for size in y.shape[2:])":
      "Each of the last two sizes of `y` has to be a multiple of 32, from 32 to 4096."
    "not fixed_triu_mask":
      "`fixed_triu_mask` is reserved, and has to be False."
