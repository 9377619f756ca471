- ops: npu_convert_weight_to_int4pack
  rule: operator-not-on-chip
  source: "op-plugin: the operator's page in docs/zh/custom_APIs, and its kernel's page"
  chips: [910A, 310P]

- ops: npu_convert_weight_to_int4pack
  rule: ignored-argument
  source: "op-plugin: ConvertWeightToINT4PackKernelNpuOpApi.cpp"
  without: inner_k_tiles

- ops: npu_convert_weight_to_int4pack
  source: "op-plugin: op_plugin/ops/opapi/ConvertWeightToINT4PackKernelNpuOpApi.cpp"
  ranks: {weight: [2, 3]}
  non_empty: weight
  require:
    "weight.is_contiguous": "`weight` has to be contiguous."
