- ops: npu_sim_exponential_
  source: "op-plugin: docs/zh/custom_APIs/torch_npu/torch_npu-npu_sim_exponential_.md"
  dtypes: {self: f16 bf16 f32}

- ops: npu_random_choice_with_mask
  source: "op-plugin: RandomChoiceWithMaskKernelNpu.cpp"
  ranks: {x: [1, 5]}
