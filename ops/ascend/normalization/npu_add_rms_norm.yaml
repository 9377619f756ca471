- ops: npu_add_rms_norm_cast
  rule: operator-not-on-chip
  source: "op-plugin: the operator's page in docs/zh/custom_APIs, and its kernel's page"
  chips: [910A, 310P]

- ops: npu_add_rms_norm_v2 npu_add_rms_norm_v2_functional
  rule: operator-not-on-chip
  source: "op-plugin: the operator's page in docs/zh/custom_APIs, and its kernel's page"
  chips: [910A]

- ops: npu_add_rms_norm
  source: "op-plugin: docs/zh/custom_APIs/torch_npu/torch_npu-npu_add_rms_norm.md"
  same_dtype: {x2 gamma: x1}
  ranks: {x1: [1, 8]}
  non_empty: x1

- ops: npu_add_rms_norm_v2 npu_add_rms_norm_v2_functional
  source: >-
    ops-nn: norm/inplace_add_rms_norm/op_host/inplace_add_rms_norm_def.cpp and
    norm/inplace_add_rms_norm/docs/aclnnInplaceAddRmsNorm.md
  same_dtype: {x2 gamma: x1}
  ranks: {x1: [1, 8]}
  non_empty: x1

- ops: npu_add_rms_norm_cast
  source: "op-plugin: the docstring of npu_add_rms_norm_cast in codegen/templates/_op_plugin_docs.py"
  dtypes: {x1: f16 bf16}
  same_dtype: {x2 gamma: x1}
  ranks: {x1: [1, 8]}
  non_empty: x1
