- ops: npu_anti_quant
  rule: operator-not-on-chip
  source: "op-plugin: the operator's page in docs/zh/custom_APIs, and its kernel's page"
  chips: [910A]

- ops: npu_anti_quant
  rule: option-not-on-chip
  source: "op-plugin: the operator's page in docs/zh/custom_APIs"
  chips: [310P]
  dtypes: {x: i8, scale: f32}

- ops: npu_anti_quant
  source: "op-plugin: docs/zh/custom_APIs/torch_npu/torch_npu-npu_anti_quant.md"
  dtypes: {scale: bf16 f32}
  same_dtype: {offset: scale}
  ranks: {x: [1, 8]}
  require:
    "dst_dtype not in (6, 256)":
      "`dst_dtype` is float32, but has to be float16 or bfloat16."
