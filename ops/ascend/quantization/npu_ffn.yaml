- ops: npu_ffn
  rule: operator-not-on-chip
  source: "op-plugin: the operator's page in docs/zh/custom_APIs, and its kernel's page"
  chips: [910A, 310P]

- ops: npu_ffn
  source: "op-plugin: docs/zh/custom_APIs/torch_npu/torch_npu-npu_ffn.md"
  dtypes:
    x weight1 weight2: f16 bf16 i8
    scale offset: f32
  same_dtype: {antiquant_scale1 antiquant_scale2 antiquant_offset1 antiquant_offset2: x}
  ranks: {x: [2, 8]}
  require:
    "len(expert_tokens or expert_tokens_index or []) <= 256":
      "There may be at most 256 experts."
    "not inner_precise or x.dtype != bf16 or antiquant_scale1 is not None":
      "`inner_precise` has to be 0 for bfloat16 without quantization."
    "x.dtype != i8 or output_dtype in (None, f16, bf16)":
      "`output_dtype` has to be float16 or bfloat16."

- ops: npu_ffn
  source: "op-plugin: docs/zh/custom_APIs/torch_npu/torch_npu-npu_ffn.md"
  when: "activation in ('geglu', 'reglu', 'swiglu')"
  require:
    "x.dtype == f16 and antiquant_scale1 is None and inner_precise == 1 and not (expert_tokens or expert_tokens_index)":
      "A gated activation needs float16 throughout, `inner_precise` 1 and no experts."

- ops: npu_ffn
  source: "op-plugin: docs/zh/custom_APIs/torch_npu/torch_npu-npu_ffn.md"
  when: "x.dtype == f16"
  dtypes: {bias1 bias2: f16}

- ops: npu_ffn
  source: "op-plugin: docs/zh/custom_APIs/torch_npu/torch_npu-npu_ffn.md"
  when: "x.dtype == bf16"
  dtypes: {bias1 bias2: bf16 f32}
