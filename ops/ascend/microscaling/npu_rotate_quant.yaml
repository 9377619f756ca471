# An `int` argument names a dtype by PyTorch's number or by the vendor's, which starts at 256.
- ops: npu_rotate_quant npu_kronecker_quant
  rule: operator-not-on-chip
  source: "ops-nn: matmul/rotate_quant/README.md and quant/flat_quant/README.md"
  chips: [910A, 310P]

- ops: npu_rotate_quant
  source: &page "op-plugin: the page of npu_rotate_quant"
  chips: [A2]
  dtypes: {x: f16 bf16}
  ranks: {x rotation: 2}
  require:
    "dst_dtype in (None, 1, 12, 258, 16, 285)":
      "`dst_dtype` has to be int8 or quint4x2. Only the 950 has float8 and float4."
    "16 <= rotation.shape[0] <= 1024": "`rotation` needs 16 to 1024 rows."
    "128 <= x.shape[1] <= 16000 and x.shape[1] % 8 == 0":
      "The last size of `x` has to be a multiple of 8 from 128 to 16000."

- ops: npu_rotate_quant
  source: *page
  chips: [950]
  dtypes: {x: f16 bf16}
  ranks: {x: [1, 7]}
  require:
    "dst_dtype in (23, 24, 45, 291, 292, 296)":
      "On this chip `dst_dtype` has to be float8 or float4."
    "rotation.shape[-1] in (32, 64, 128)": "On this chip `rotation` needs 32, 64 or 128 columns."
    "round_mode in (None, 'rint') or dst_dtype in (45, 296)":
      "A `round_mode` other than 'rint' needs a `dst_dtype` of float4."
    "scale_alg != (1 if dst_dtype in (45, 296) else 2)":
      "`scale_alg` 1 is only for float8, and 2 only for float4."
    "scale_alg == 2 or not dst_type_max": "`dst_type_max` needs `scale_alg` 2."

- ops: npu_kronecker_quant
  source: &flat "ops-nn: quant/flat_quant/README.md"
  dtypes: {x: f16 bf16}
  require:
    "x.shape[0] <= 262144 and max(x.shape[1:]) <= 256":
      "`x` may have at most 262144 matrices, of at most 256 rows and columns."
    "chip == '950' or dst_dtype not in (45, 296)": "Only the 950 has a `dst_dtype` of float4."

- ops: npu_kronecker_quant
  rule: ignored-argument
  source: *flat
  when: "dst_dtype in (45, 296) and clip_ratio != 1"
  without: clip_ratio

- ops: npu_kronecker_quant
  rule: ignored-argument
  source: *flat
  when: "dst_dtype not in (45, 296) and dst_type_max"
  without: dst_type_max
