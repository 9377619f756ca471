- ops: npu_kv_rmsnorm_rope_cache
  rule: operator-not-on-chip
  source: "op-plugin: the operator's page in docs/zh/custom_APIs, and its kernel's page"
  chips: [910A, 310P]

- ops: npu_kv_rmsnorm_rope_cache
  source: "op-plugin: docs/zh/custom_APIs/torch_npu/torch_npu-npu_kv_rmsnorm_rope_cache.md"
  dtypes: {kv: f16 bf16, index: i64, k_rope_scale c_kv_scale: f32}
  same_dtype: {gamma cos sin v: kv}
  require:
    cos.shape[-1] == 64: The last size of `cos` is {cos.shape[-1]}, but only 64 is accepted.
    v is not None or gamma.shape == [512]:
      Without `v`, `gamma` has the shape {gamma.shape}, but needs [512].

- ops: npu_kv_rmsnorm_rope_cache
  source: >-
    ops-transformer:
    posembedding/kv_rms_norm_rope_cache/op_host/kv_rms_norm_rope_cache_ds_tiling.cpp (which the 950
    does not use)
  require:
    v is None or (gamma.shape == [192] and v.shape[-1] == 128):
      With `v`, `gamma` needs the shape [192], and `v` a last size of 128.
