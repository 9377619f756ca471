- ops: npu_interleave_rope
  rule: operator-not-on-chip
  source: "op-plugin: the operator's page in docs/zh/custom_APIs, and its kernel's page"
  chips: [910A, 310P]

- ops: npu_interleave_rope
  source: "op-plugin: docs/zh/custom_APIs/torch_npu/torch_npu-npu_interleave_rope.md"
  dtypes: {x: f16 bf16}
  same_dtype: {cos sin: x}
  require:
    x.shape[-1] == 64: The last size of `x` is {x.shape[-1]}, but only 64 is accepted.
