- ops: npu_fusion_attention_grad_v3
  rule: operator-withdrawn
  source: "op-plugin: FlashAttentionKernelNpuOpApi.cpp"
  chips: [950]
  phrase: Ascend950 not support

- ops: npu_fusion_attention_grad npu_fusion_attention_grad_v2 npu_fusion_attention_grad_v3
  rule: operator-not-on-chip
  source: "op-plugin: the operator's page in docs/zh/custom_APIs, and its kernel's page"
  chips: [910A, 310P]

- ops: npu_fusion_attention_grad npu_fusion_attention_grad_v2 npu_fusion_attention_grad_v3
  source: "ops-transformer: attention/flash_attention_score/op_host"
  dtypes: {sink: f32, atten_mask: bool u8}
  let:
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
