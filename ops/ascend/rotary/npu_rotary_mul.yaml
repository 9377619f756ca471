# With the JIT on, and on chips before A2, the vendor takes its older "aclop" path.
- ops: npu_rotary_mul npu_rotary_mul_backward
  rule: rotary-mode
  source: "op-plugin: aclops/RotaryMulKernelNpu.cpp"
  let: &path {is_aclop: "jit or chip in ('910A', '310P')"}
  when: is_aclop and rotary_mode == 'interleave'
  severity: error
  phrase: "{op} in aclop only support rotary_mode with half, but got interleave"
  code: ERR01001
  cause: With JIT on, or before A2, the only mode is "half".
  fix: >-
    On A2 or later, call `torch.npu.set_compile_mode(jit_compile=False)`, or reorder the channels
    for "half".

- ops: npu_rotary_mul npu_rotary_mul_backward
  rule: rotary-rank
  source: "op-plugin: aclops/RotaryMulKernelNpu.cpp"
  let:
    <<: *path
    culprit: "'x' if self.ndim != 4 else 'r1' if r1.ndim != 4 else 'r2'"
  when: is_aclop
  ranks: {self r1 r2: 4}
  severity: error
  phrase: "The dim of input tensor [{culprit}] shoule equal to four."
  code: ERR01001
  cause: With JIT on, or before A2, each tensor needs four dimensions.
  fix: >-
    On A2 or later, call `torch.npu.set_compile_mode(jit_compile=False)`, or add a dimension with
    `unsqueeze`.

- ops: npu_rotary_mul
  rule: rotary-width
  source: "op-plugin: the operator's page in docs/zh/custom_APIs"
  let: *path
  when: not is_aclop and self.shape[-1] >= 896
  severity: warning
  cause: The vendor lists only head sizes below 896.
  fix: Write `x * r1 + rotate_half(x) * r2`.

- ops: npu_rotary_mul
  rule: rotary-matrix-ignored
  source: "op-plugin: aclops/RotaryMulKernelNpu.cpp"
  let: *path
  when: is_aclop and rotate is not None
  severity: warning
  cause: With JIT on, or before A2, the card silently ignores `rotate`.
  fix: >-
    On A2 or later, call `torch.npu.set_compile_mode(jit_compile=False)`, or write
    `x * r1 + (x @ rotate) * r2`.

- ops: npu_rotary_mul npu_rotary_mul_backward
  source: "op-plugin: docs/zh/custom_APIs/torch_npu/torch_npu-npu_rotary_mul.md"
  ranks: {self: [3, 4]}
