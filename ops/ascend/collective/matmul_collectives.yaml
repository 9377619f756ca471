- ops: npu_all_gather_base_mm npu_mm_all_reduce_base npu_mm_reduce_scatter_base
  rule: operator-not-on-chip
  source: "op-plugin: the operator's page in docs/zh/custom_APIs, and its kernel's page"
  chips: [910A, 310P]

- ops: npu_mm_reduce_scatter_base
  source: "op-plugin: docs/zh/custom_APIs/torch_npu/torch_npu-npu_mm_reduce_scatter_base.md"
  dtypes: {self: f16 bf16 i8}
  values: {reduce_op: [sum], comm_turn: [0]}
  require: &int8
    self.dtype != i8 or comm_mode == 'aiv': A `self` of int8 needs comm_mode='aiv'.

- ops: npu_all_gather_base_mm
  source: "op-plugin: docs/zh/custom_APIs/torch_npu/torch_npu-npu_all_gather_base_mm.md"
  dtypes: {self: f16 bf16 i8}
  values: {comm_turn: [0]}
  require: *int8

- ops: npu_mm_all_reduce_base
  source: "op-plugin: docs/zh/custom_APIs/torch_npu/torch_npu-npu_mm_all_reduce_base.md"
  dtypes: {x1: f16 bf16 i8}
  ranks: {x1: [2, 3]}
  values: {reduce_op: [sum], comm_turn: [0]}

# The plugins call npu_quant_matmul and npu_weight_quant_batchmatmul, and a call from inside an
# operator is exempt from the rules. The next two entries therefore repeat those operators' limits.
- ops: npu_mm_reduce_scatter_base npu_all_gather_base_mm npu_mm_all_reduce_base
  source: "op-plugin: docs/zh/custom_APIs/torch_npu/torch_npu-npu_quant_matmul.md"
  dtypes: {x2_scale dequant_scale: bf16 f32 i64, x1_scale pertoken_scale: f32}

- ops: npu_mm_all_reduce_base
  source: "op-plugin: docs/zh/custom_APIs/torch_npu/torch_npu-npu_weight_quant_batchmatmul.md"
  when: antiquant_scale is not None
  let: {group: antiquant_group_size}
  require:
    antiquant_scale.dtype in (x1.dtype, i64): "`antiquant_scale` needs the dtype of `x1`."
    antiquant_offset.dtype == x1.dtype or antiquant_scale.dtype == i64:
      "`antiquant_offset` needs the dtype of `x1`."
    bias.dtype == x1.dtype or (x1.dtype == bf16 and bias.dtype in (f32, f64)):
      "`bias` needs the dtype of `x1`, or float32 for an `x1` of bfloat16."
    group == 0 or (group % 32 == 0 and group < x1.shape[-1]):
      "`antiquant_group_size` has to be 0, or a multiple of 32 below the last size of `x1`."
