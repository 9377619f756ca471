- ops: npu_mla_preprocess
  source: &docs "op-plugin: op_plugin/python/atb/_atb_api_docs.py"
  dtypes: {slotmapping: i32}
  same_dtype: {gamma0 beta0 gamma1 beta1 gamma2: input}

- ops: npu_mla_preprocess
  rule: option-not-on-chip
  source: *docs
  require:
    input.shape[0] <= 1024: "`input` has {input.shape[0]} tokens, but at most 1024 are listed."
    gamma1.numel == 1536 and gamma2.numel == 512 and cos.shape[1] == 64:
      The listed sizes are 1536 for `gamma1`, 512 for `gamma2` and 64 for `cos`.

- ops: npu_mla_preprocess
  rule: ignored-argument
  source: *docs
  when: quant_mode != 'per_tensor_quant_asymm'
  without: quant_scale0 quant_offset0 bias0 quant_scale1 quant_offset1 bias1

- ops: npu_mla_preprocess
  rule: ignored-argument
  source: *docs
  when: cache_mode != 'int8_nzcache'
  without: ctkv_scale q_nope_scale
