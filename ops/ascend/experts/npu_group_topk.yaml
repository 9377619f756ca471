- ops: _npu_group_topk
  source: >-
    ascend-transformer-boost: ops_configs/atb_ops_info.ini and
    src/ops/ops_infer/group_topk/group_topk_operation.cpp
  dtypes: {self: f16 bf16}
  require:
    "self.shape[1] <= 1024":
      "`self` may have at most 1024 columns."
