- ops: npu_all_gather_base_mm npu_mm_reduce_scatter_base
  rule: operator-not-on-chip
  source: >-
    ops-transformer: mc2/all_gather_matmul and mc2/matmul_reduce_scatter, the files *_def.cpp
  chips: [910A, 310P]

- ops: npu_mm_all_reduce_base
  rule: operator-not-on-chip
  source: &reduce "ops-transformer: mc2/matmul_all_reduce/op_host"
  chips: [910A]

- ops: npu_mm_reduce_scatter_base npu_all_gather_base_mm
  source: &wrappers >-
    op-plugin: MatmulReduceScatterBaseKernelNpuOpApi.cpp, AllGatherBaseMatmulKernelNpuOpApi.cpp and
    the operators' pages
  values: {reduce_op: [sum], world_size: [2, 4, 8, 16, 32]}

- ops: npu_mm_reduce_scatter_base npu_all_gather_base_mm
  source: *wrappers
  chips: [A2]
  dtypes: {self: f16 bf16 i8, x1_scale: f32, x2_scale: bf16 f32 i64}
  values: {comm_mode: [ai_cpu, aiv]}
  require:
    self.dtype != i8 or comm_mode == 'aiv': A `self` of int8 needs comm_mode='aiv'.

- ops: npu_mm_reduce_scatter_base npu_all_gather_base_mm
  source: *wrappers
  chips: [950]
  dtypes: {self: f16 bf16 i8 f8}

- ops: npu_mm_reduce_scatter_base npu_all_gather_base_mm
  rule: ignored-argument
  source: *wrappers
  when: >-
    output_dtype != (self.dtype if x2_scale is None else f16) and (x2_scale is None or
    x2_scale.dtype == i64)
  without: output_dtype

- ops: npu_mm_reduce_scatter_base npu_all_gather_base_mm
  source: >-
    ops-transformer: mc2/all_gather_matmul/op_host/op_api/aclnn_all_gather_matmul.cpp and
    mc2/matmul_reduce_scatter/op_host/op_api/aclnn_matmul_reduce_scatter.cpp
  chips: [A2]
  when: "comm_mode in (None, 'ai_cpu')"
  require:
    256 <= self.shape[1] < 65535: "`self` needs 256 to 65534 columns."
    self.is_contiguous or not self.is_transposed: "`self` may not be transposed."
    not x2.format: An `x2` in an internal format needs comm_mode='aiv'.

- ops: npu_mm_all_reduce_base
  source: "op-plugin: docs/zh/custom_APIs/torch_npu/torch_npu-npu_mm_all_reduce_base.md"
  ranks: {x1: [2, 3]}
  values: {reduce_op: [sum], comm_turn: [0]}

- ops: npu_mm_all_reduce_base
  source: "op-plugin: MatmulAllReduceBaseKernelNpuOpApi.cpp"
  chips: [310P, A2]
  dtypes:
    x1 x2: f16 bf16 i8
    dequant_scale: bf16 f32 i64 u64
    pertoken_scale: f32
  ranks: {pertoken_scale: 1}

- ops: npu_mm_all_reduce_base
  source: *reduce
  chips: [950]
  dtypes: {x1: f16 bf16 i8 u8 f8}

- ops: npu_mm_all_reduce_base
  rule: ignored-argument
  source: "op-plugin: MatmulAllReduceBaseKernelNpuOpApi.cpp"
  when: x1.dtype in (f16, bf16, i8) and x1_dtype is None
  without: y_dtype

- ops: npu_mm_all_reduce_base
  source: *reduce
  when: x1.dtype == i8 and x1_dtype is None
  dtypes: {bias: i32}

- ops: npu_mm_all_reduce_base
  source: *reduce
  when: antiquant_scale is not None
  let: {group: antiquant_group_size}
  same_dtype: {antiquant_scale antiquant_offset: x1}
  require:
    bias.dtype == x1.dtype or (chip == '950' and bias.dtype in (f32, f64)):
      "`bias` needs the dtype of `x1`."
    group == 0 or (group % 32 == 0 and group < x1.shape[-1]):
      "`antiquant_group_size` has to be 0, or a multiple of 32 below the last size of `x1`."

- ops: npu_all_gather_quant_mm npu_quant_mm_reduce_scatter
  rule: operator-not-on-chip
  source: &quant >-
    op-plugin: AllGatherQuantMatmulKernelNpuOpApi.cpp, QuantMatmulReduceScatterKernelNpuOpApi.cpp
    and their tests
  chips: [910A, 310P]

- ops: npu_all_gather_quant_mm npu_quant_mm_reduce_scatter
  source: *quant
  values: {world_size: [2, 4, 8, 16, 32, 64]}

- ops: npu_all_gather_quant_mm npu_quant_mm_reduce_scatter
  source: *quant
  chips: [A2]
  dtypes: {self: f16 bf16 i8}
