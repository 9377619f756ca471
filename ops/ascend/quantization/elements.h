// The element types that the vendor's integer dtype arguments name: by
// PyTorch's ScalarType, or by the vendor's own code from 256 on.

#ifndef CARDLESS_OPS_ASCEND_QUANTIZATION_ELEMENTS_H_
#define CARDLESS_OPS_ASCEND_QUANTIZATION_ELEMENTS_H_

#include <cstddef>
#include <cstdint>
#include <optional>

#include "ops/lib/common/refusals.h"

namespace cardless {
inline namespace CARDLESS_ISA {

struct Element {
  bool operator==(const Element& other) const { return code == other.code; }
  bool is_nibble() const { return per_word > 1; }
  bool is_small_float() const { return steps > 0; }

  const char* name;
  int code;
  int torch_code;
  int quantized_torch_code;
  Dtype storage;
  int per_word = 1;  // How many share an element of `storage`.
  double least = 0;
  double greatest = 0;
  // Of a small float: its least normal value, and how many values a binade has.
  double least_normal = 0;
  int steps = 0;
};

namespace elements {
inline constexpr int kNoCode = -1;
// clang-format off
inline constexpr Element
    kInt4 =     {"quint4x2",         285, kNoCode, 16,      kCardlessI32, 8, -8, 7},
    kInt8 =     {"int8",             258, 1,       12,      kCardlessI8,  1, -128, 127},
    kUint8 =    {"uint8",            260, 0,       13,      kCardlessU8,  1, 0, 255},
    // As far as float32 reaches.
    kInt32 =    {"int32",            259, 3,       14,      kCardlessI32, 1, -0x1p31, 0x1p31 - 128},
    kE2M1 =     {"float4_e2m1fn_x2", 296, 45,      kNoCode, kCardlessU8,  2, -6, 6, 1, 2},
    kE1M2 =     {"float4_e1m2fn_x2", 297, kNoCode, kNoCode, kCardlessU8,  2, -1.75, 1.75, 1, 4},
    kE4M3 =     {"float8_e4m3fn",    292, 24,      kNoCode, kCardlessU8,  1, -448, 448, 0x1p-6, 8},
    kE5M2 =     {"float8_e5m2",      291, 23,      kNoCode, kCardlessU8,  1, -57344, 57344, 0x1p-14, 4},
    kFloat16 =  {"float16",          257, 5,       kNoCode, kCardlessF16},
    kBFloat16 = {"bfloat16",         283, 15,      kNoCode, kCardlessBF16},
    kFloat32 =  {"float32",          256, 6,       kNoCode, kCardlessF32};
// clang-format on
inline constexpr int kHiFloat8Code = 290;
}  // namespace elements

// The one of `accepted` that `code` names. None names the first.
template <size_t kCount>
Element AcceptElement(Call call, const char* name, std::optional<int64_t> code,
                      const Element (&accepted)[kCount]) {
  if (!code) return accepted[0];
  NotImplementedIf(call, code == elements::kHiFloat8Code, "hifloat8");
  CardlessValue names[kCount];
  for (size_t i = 0; i < kCount; ++i) {
    const Element& element = accepted[i];
    if (code != elements::kNoCode &&
        (code == element.code || code == element.torch_code ||
         code == element.quantized_torch_code))
      return element;
    names[i] = Boxed<const char*>(element.name).abi();
  }
  call.Fail(
      kCardlessRuntimeError, "`", name, "` is the dtype number ", *code,
      ", but only ",
      CardlessValue{.tag = kCardlessList, .count = kCount, .items = names},
      " are accepted");
}

// For an argument such as `x_dtype`, which has a tensor's bytes read as a small
// float.
inline void RefuseReinterpretation(Call call, const char* name,
                                   std::optional<int64_t> code) {
  NotImplementedIf(call, code.has_value(), "`", name,
                   "`, or any arithmetic on floats of 4 or 8 bits");
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ASCEND_QUANTIZATION_ELEMENTS_H_
