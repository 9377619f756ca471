- ops: npu_gather_sparse_index
  rule: operator-not-on-chip
  source: "op-plugin: the operator's page in docs/zh/custom_APIs, and its kernel's page"
  chips: [910A, 310P]

- ops: npu_gather_sparse_index
  source: "op-plugin: docs/zh/custom_APIs/torch_npu/torch_npu-npu_gather_sparse_index.md"
  require:
    "input.ndim + max(index.ndim, 1) <= 9":
      "`index` and the input may have at most 9 dimensions together, and the input at most 8."

- ops: npu_gather_sparse_index_backward
  source: "op-plugin: docs/zh/custom_APIs/torch_npu/torch_npu-npu_gather_sparse_index.md"
  require:
    "len(self_sizes) + max(index.ndim, 1) <= 9":
      "`index` and the input may have at most 9 dimensions together, and the input at most 8."
