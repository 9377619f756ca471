- ops: npu_nsa_select_attention npu_nsa_select_attention_grad
  rule: operator-not-on-chip
  source: "op-plugin: the operator's page in docs/zh/custom_APIs, and its kernel's page"
  chips: [910A, 310P]
