- ops: _npu_group_topk
  source: "unconfirmed: assumed from similar operators; no statement of it was found in op-plugin"
  dtypes: {self: f16 bf16}
  require:
    "self.shape[1] <= 1024":
      "`self` may have at most 1024 columns."
