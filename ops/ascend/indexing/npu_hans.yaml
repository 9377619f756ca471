- ops: npu_hans_encode npu_hans_decode
  rule: operator-not-on-chip
  source: "ops-math: math/hans_encode and math/hans_decode, the files *_def.cpp"
  chips: [910A, 310P]

- ops: npu_hans_encode
  source: "ops-math: math/hans_encode/op_host/hans_encode_tiling.cpp"
  let:
    room: fixed.numel * (2 if fixed.dtype in (f16, bf16) else 4)
    spill: var.numel * (2 if var.dtype in (f16, bf16) else 4)
    # This is the bound for one core. Each further core adds 8448 bytes.
    bound: input.numel + input.numel // 64 + 8448 + 512
  require:
    input.numel % 64 == 0 and input.numel >= 32768:
      "`input` needs a multiple of 64 elements, and at least 32768."
    room >= (bound if reshuff else 512):
      "`fixed` needs at least {bound if reshuff else 512} bytes."
    room + spill >= bound: "`fixed` and `var` together need at least {bound} bytes."
