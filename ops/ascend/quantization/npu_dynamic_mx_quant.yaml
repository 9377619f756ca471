- ops: npu_dynamic_mx_quant
  rule: operator-not-on-chip
  source: "op-plugin: the operator's page in docs/zh/custom_APIs, and its kernel's page"
  chips: [910A, 310P, A2]

- ops: npu_dynamic_mx_quant
  source: "op-plugin: op_plugin/ops/opapi/DynamicMxQuantKernelNpuOpApi.cpp"
  require:
    "0 < block_size <= 1024 and block_size % 32 == 0":
      "`block_size` has to be a multiple of 32, up to 1024."

- ops: npu_dynamic_mx_quant
  source: "ops-nn: quant/dynamic_mx_quant/docs/aclnnDynamicMxQuantV2.md"
  ranks: {input: [1, 7]}
  require:
    "scale_alg != 1 or dst_type not in (45, 296, 297)":
      "`scale_alg` 1 needs a `dst_type` of float8."
    "round_mode == 'rint' or dst_type in (45, 296, 297)":
      "A `round_mode` other than 'rint' needs a `dst_type` of float4."
    "scale_alg != 2 or dst_type in (45, 296)":
      "`scale_alg` 2 needs a `dst_type` of float4_e2m1fn_x2."

- ops: npu_dynamic_mx_quant
  rule: ignored-argument
  source: "ops-nn: quant/dynamic_mx_quant/docs/aclnnDynamicMxQuantV2.md"
  when: "scale_alg != 2"
  without: dst_type_max
