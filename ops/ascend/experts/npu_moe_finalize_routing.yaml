- ops: npu_moe_finalize_routing
  rule: operator-not-on-chip
  source: "op-plugin: the operator's page in docs/zh/custom_APIs, and its kernel's page"
  chips: [910A, 310P]

- ops: npu_moe_finalize_routing
  source: "op-plugin: docs/zh/custom_APIs/torch_npu/torch_npu-npu_moe_finalize_routing.md"
  dtypes: {expanded_src_to_dst_row export_for_source_row: i32}
  same_dtype: {skip1 skip2 bias scales: expanded_permuted_rows}
  require:
    "skip1 is not None or skip2 is None":
      "`skip1` is None, but is needed with `skip2`."
