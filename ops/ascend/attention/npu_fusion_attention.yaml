- ops: npu_fusion_attention_v3
  rule: operator-withdrawn
  source: "op-plugin: FlashAttentionKernelNpuOpApi.cpp"
  chips: [950]
  phrase: Ascend950 not support

- ops: npu_fusion_attention npu_fusion_attention_v2 npu_fusion_attention_v3
  rule: operator-not-on-chip
  source: "op-plugin: the operator's page in docs/zh/custom_APIs, and its kernel's page"
  chips: [910A, 310P]

- ops: npu_fusion_attention npu_fusion_attention_v2
  rule: ignored-argument
  source: "op-plugin: FlashAttentionKernelNpuOpApi.cpp"
  when: dropout_mask is None and (op, chip) != ('npu_fusion_attention_v2', '950')
  without: seed offset

- ops: npu_fusion_attention_v2
  rule: option-not-on-chip
  source: "op-plugin: FlashAttentionV2KernelNpuOpApi.cpp"
  chips: [950]
  when: dropout_mask is None and keep_prob < 1
  cause: >-
    The 950 draws the dropout from `seed` and `offset`, so calls that repeat them drop the same
    scores. cardless draws from the generator, as other chips do.
  fix: Pass a new `offset` in each call, or call `npu_fusion_attention`.

- ops: npu_fusion_attention npu_fusion_attention_v2 npu_fusion_attention_v3
  rule: ignored-argument
  source: &tiling "ops-transformer: the tiling in attention/flash_attention_score/op_host"
  without: padding_mask

- ops: npu_fusion_attention npu_fusion_attention_v2 npu_fusion_attention_v3
  rule: ignored-argument
  source: *tiling
  when: sparse_mode not in (5, 6)
  without: prefix

- ops: npu_fusion_attention npu_fusion_attention_v2 npu_fusion_attention_v3
  rule: ignored-argument
  source: "op-plugin: FlashAttentionKernelNpuOpApi.cpp"
  when: >-
    input_layout.upper() != 'TND' and (chip == '950' or not (actual_seq_qlen and actual_seq_kvlen))
  without: actual_seq_qlen actual_seq_kvlen

- ops: npu_fusion_attention npu_fusion_attention_v2 npu_fusion_attention_v3
  rule: attention-window-ignored
  source: "op-plugin: the operator's page in docs/zh/custom_APIs"
  let:
    # The window's arguments are spelled in two ways, of which each version has one.
    before: pre_tockens if pre_tokens is None else pre_tokens
    ahead: next_tockens if next_tokens is None else next_tokens
    axis: max(input_layout.upper().find('S'), 0)
    keys: key.shape[axis]
    # In a causal mode, a window that ends at the query only repeats what the mode says.
    has_window: >-
      before < max(query.shape[axis], keys) or (ahead < keys and sparse_mode not in (2, 3))
  require:
    atten_mask is not None or sparse_mode not in (2, 3, 4):
      With no `atten_mask`, sparse_mode {sparse_mode} masks nothing.
    atten_mask is not None or sparse_mode in (2, 3, 4) or not has_window:
      With no `atten_mask`, `pre_tockens` and `next_tockens` mask nothing.
    atten_mask is None or sparse_mode not in (1, 2, 3) or not has_window:
      sparse_mode {sparse_mode} has no window of `pre_tockens` and `next_tockens`.

- ops: npu_fusion_attention npu_fusion_attention_v2 npu_fusion_attention_v3
  source: &kernel "ops-transformer: attention/flash_attention_score/op_host"
  dtypes: {sink: f32, atten_mask: bool u8}
  let: &sizes
    layout: input_layout.upper()
    head_size: query.shape[-1] // head_num if 'H' in layout else query.shape[-1]
    B: query.shape[layout.find('B')]
    N: head_num
    Sq: query.shape[layout.find('S')]
    Skv: key.shape[layout.find('S')]
    masks: "[[Sq, Skv], [1, 1, Sq, Skv], [B, 1, Sq, Skv], [B, N, Sq, Skv]]"
    biases: "[[B, N, Sq, Skv], [B, N, 1, Skv], [1, N, Sq, Skv], [1, N, 1, Skv]]"
  require:
    pse.dtype == (f32 if pse_type in (2, 3) else query.dtype):
      "`pse` has the dtype {pse.dtype}, but needs that of `query`, or float32 for ALiBi's slopes."
    head_size <= 768: The head size of `query` is {head_size}, but only 1 to 768 are accepted.
    value.shape[-1] <= key.shape[-1]: The head size of `value` may not exceed that of `key`.
    "'S' not in layout or sparse_mode not in (0, 1, 5) or atten_mask.shape in masks":
      "`atten_mask` has the shape {atten_mask.shape}, but needs one of {masks}."
    # cardless does not implement a `pse` that is compressed to 1024 rows, and its plugin says so.
    "'S' not in layout or pse.shape in biases or pse.shape[2] == 1024 < Sq":
      "`pse` has the shape {pse.shape}, but needs one of {biases}."

# The 950 has another kernel, whose checks are not public.
- ops: npu_fusion_attention npu_fusion_attention_v2 npu_fusion_attention_v3
  source: *kernel
  chips: [A2]
  let:
    <<: *sizes
    before: pre_tockens if pre_tokens is None else pre_tokens
    ahead: next_tockens if next_tokens is None else next_tokens
  require:
    layout == 'TND' or not (actual_seq_qlen and actual_seq_kvlen):
      "`actual_seq_qlen` and `actual_seq_kvlen` together are only for the layout TND."
    sparse_mode in (0, 1, 5) or atten_mask.ndim == 2 or ('S' in layout and Sq == Skv == 2048):
      "`atten_mask` has the shape {atten_mask.shape}, but a compressed one needs 2 dimensions."
    sparse_mode != 5 or B == 1 or atten_mask.shape in masks[2:]:
      "`atten_mask` has the shape {atten_mask.shape}, but sparse_mode 5 needs one for each sample."
    atten_mask is None or sparse_mode not in (0, 4) or before + ahead >= 0:
      "`pre_tockens` is {before} and `next_tockens` is {ahead}, which leaves no key to attend to."
    atten_mask is None or sparse_mode != 0 or 'S' not in layout or (-before < Skv and -ahead < Sq):
      The window of `pre_tockens` and `next_tockens` lies outside the scores.

- ops: npu_fusion_attention npu_fusion_attention_v2
  source: *tiling
  chips: [A2]
  when: input_layout.upper() == 'TND' and atten_mask is not None and sparse_mode in (0, 1)
  let:
    totals: (list(actual_seq_qlen), list(actual_seq_kvlen))
    longest: "[max(b - a for a, b in zip([0, *ends], ends)) for ends in totals if ends]"
  require:
    atten_mask.shape in (longest, [max(ends) for ends in totals if ends]):
      "`atten_mask` has the shape {atten_mask.shape}, but the longest sample needs {longest}."

# The kernel checks none of these.
- ops: npu_fusion_attention npu_fusion_attention_v2 npu_fusion_attention_v3
  rule: option-not-on-chip
  source: "op-plugin: docs/zh/custom_APIs/torch_npu/torch_npu-npu_fusion_attention.md"
  ranges: {head_num: [null, 256], inner_precise: [0, 2]}
  require:
    sparse_mode not in (5, 6) or len(prefix) <= 32:
      "`prefix` has {len(prefix)} lengths, but at most 32 are listed."

# The kernel of November 2025 refuses these, and no later source says whether it still does.
- ops: npu_fusion_attention_v2
  rule: option-not-on-chip
  source: *kernel
  chips: [A2]
  when: query_rope is not None
  dtypes: {query: bf16}
  values: {keep_prob: [1]}
  require:
    input_layout.upper() == 'TND': "`query_rope` is only for the layout TND."
    atten_mask is not None and sparse_mode != 6:
      "`query_rope` needs an `atten_mask`, and a `sparse_mode` other than 6."

- ops: npu_fusion_attention_v2
  source: *kernel
  chips: [A2]
  when: pse is not None and pse_type in (2, 3)
  let: *sizes
  require:
    "'S' not in layout or Sq == Skv": ALiBi's slopes need as many queries as keys.
    sparse_mode != 7: ALiBi's slopes do not go with the `sparse_mode` 7.
