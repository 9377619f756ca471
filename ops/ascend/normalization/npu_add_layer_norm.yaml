- ops: npu_add_layer_norm npu_add_layer_norm_backward
  source: >-
    ops-nn: norm/add_layer_norm/op_host/add_layer_norm_tiling.cpp and
    norm/add_layer_norm_grad/op_host/add_layer_norm_grad_tiling.cpp
  ranks: {x1: [1, 8]}

- ops: npu_deep_norm npu_deep_norm_backward
  source: >-
    ops-nn: deep_norm_def.cpp and arch22/deep_norm_tiling.cpp in norm/deep_norm/op_host, and their
    counterparts in norm/deep_norm_grad (stricter: at least 2 dimensions)
  same_dtype: {gx: x}
  ranks: {x: [1, 8]}
