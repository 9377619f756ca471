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
  when: dropout_mask is None
  without: seed offset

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
      With no `atten_mask`, the numbers of tokens before and ahead mask nothing.
    atten_mask is None or sparse_mode not in (1, 2, 3) or not has_window:
      sparse_mode {sparse_mode} has no window of tokens before and ahead.

- ops: npu_fusion_attention npu_fusion_attention_v2 npu_fusion_attention_v3
  source: "op-plugin: docs/zh/custom_APIs/torch_npu/torch_npu-npu_fusion_attention.md"
  dtypes: {sink: f32, atten_mask: bool u8}
  same_dtype: {pse: query}
  ranges: {head_num: [null, 256]}
  let:
    layout: input_layout.upper()
    head_size: query.shape[-1] // head_num if 'H' in layout else query.shape[-1]
    B: query.shape[layout.find('B')]
    N: head_num
    Sq: query.shape[layout.find('S')]
    Skv: key.shape[layout.find('S')]
    masks: "[[Sq, Skv], [1, 1, Sq, Skv], [B, 1, Sq, Skv], [B, N, Sq, Skv]]"
    biases: "[[B, N, Sq, Skv], [B, N, 1, Skv], [1, N, Sq, Skv]]"
  require:
    head_size <= 768: The head size of `query` is {head_size}, but only 1 to 768 are accepted.
    value.shape[-1] <= key.shape[-1]: The head size of `value` may not exceed that of `key`.
    "'S' not in layout or sparse_mode not in (0, 1, 5) or atten_mask.shape in masks":
      "`atten_mask` has the shape {atten_mask.shape}, but needs one of {masks}."
    # cardless does not implement a `pse` that is compressed to 1024 rows, and its plugin says so.
    "'S' not in layout or pse.shape in biases or pse.shape[2] == 1024 < Sq":
      "`pse` has the shape {pse.shape}, but needs one of {biases}."
