- ops: &all npu_mla_prolog npu_mla_prolog_v2 npu_mla_prolog_v3 npu_mla_prolog_v3_functional
  rule: operator-not-on-chip
  source: &pages "op-plugin: docs/zh/custom_APIs/torch_npu/torch_npu-npu_mla_prolog*.md"
  chips: [910A, 310P]

- ops: npu_mla_prolog_v2
  source: "op-plugin: op_plugin/ops/opapi/MlaPrologV2KernelNpuOpApi.cpp"
  require:
    chip != '950': The 950 has only `npu_mla_prolog_v3`.

- ops: *all
  source: *pages
  dtypes:
    weight_uk rmsnorm_gamma_cq rmsnorm_gamma_ckv: bf16
    cache_index: i64
    actual_seq_len: i32
    quant_scale_ckv quant_scale_ckr smooth_scales_cq k_nope_clip_alpha: f32

- ops: *all
  source: "ops-transformer: attention/mla_prolog/op_host/mla_prolog_tiling_check.cpp"
  require:
    weight_uk.shape[2] == 512:
      The last size of `weight_uk` is {weight_uk.shape[2]}, but only 512 is accepted.

# Each release of the kernel has accepted more sizes, so these are not errors.
- ops: *all
  rule: option-not-on-chip
  source: *pages
  require:
    token_x.shape[-1] in (1024, 2048, 3072, 4096, 5120, 6144, 7168, 7680, 8192):
      The hidden size of `token_x` is {token_x.shape[-1]}, which is not listed.
    weight_dq.shape[1] in (1536, 2048):
      "`weight_dq` has {weight_dq.shape[1]} columns, but only 1536 and 2048 are listed."
    weight_uk.shape[0] in (1, 2, 4, 8, 16, 32, 64, 128):
      "`weight_uk` has {weight_uk.shape[0]} heads, but only powers of two up to 128 are listed."
    weight_uk.shape[1] in (128, 192) and rope_sin.shape[-1] == 64: >-
      A head has {weight_uk.shape[1]} plain and {rope_sin.shape[-1]} rotary features, but only
      128 or 192, and 64, are listed.
    not cache_mode.startswith('PA') or kv_cache.shape[1] in range(16, 1025, 16): >-
      `kv_cache` has blocks of {kv_cache.shape[1]} tokens, but only multiples of 16 up to 1024 are
      listed.

- ops: npu_mla_prolog_v3 npu_mla_prolog_v3_functional
  rule: option-not-on-chip
  source: *pages
  require:
    query_quant_mode == (kv_cache_quant_mode == 1):
      "`query_quant_mode` is listed as 1 if `kv_cache_quant_mode` is 1, and as 0 otherwise."
    kv_cache_quant_mode in ((0,), (0, 2, 3), (0, 1, 3))[min(weight_quant_mode, 2)]: >-
      The `kv_cache_quant_mode` {kv_cache_quant_mode} is not listed with the `weight_quant_mode`
      {weight_quant_mode}.

- ops: npu_mla_prolog_v3 npu_mla_prolog_v3_functional
  source: *pages
  chips: [A2]
  ranges: {weight_quant_mode: [0, 2]}

- ops: npu_mla_prolog_v3 npu_mla_prolog_v3_functional
  rule: ignored-argument
  source: *pages
  require:
    quant_scale_ckv is None or kv_cache_quant_mode in (1, 2):
      "`quant_scale_ckv` has an effect only if `kv_cache_quant_mode` is 1 or 2."
    quant_scale_ckr is None or kv_cache_quant_mode == 2:
      "`quant_scale_ckr` has an effect only if `kv_cache_quant_mode` is 2."
    k_nope_clip_alpha is None or kv_cache_quant_mode == 3:
      "`k_nope_clip_alpha` has an effect only if `kv_cache_quant_mode` is 3."
    cache_index is None or cache_mode.startswith('PA'):
      "`cache_index` has an effect only on a paged cache."

- ops: npu_mla_prolog_v3 npu_mla_prolog_v3_functional
  source: "op-plugin: op_plugin/ops/opapi/MlaPrologV3KernelNpuOpApi.cpp"
  when: weight_quant_mode == 3
  let:
    scales: (dequant_scale_x, dequant_scale_w_dq, dequant_scale_w_uq_qr, dequant_scale_w_dkv_kr)
  require:
    all(scale.dtype not in (i8, u8) for scale in scales):
      The scales of MXFP8 need the dtype float8_e8m0fnu.
