// The element types that the vendor's integer dtype arguments can name. Such an
// argument is either the number of a PyTorch ScalarType, or one of the vendor's
// own codes, which start at 256.

#ifndef CARDLESS_OPS_ASCEND_QUANTIZATION_ELEMENTS_H_
#define CARDLESS_OPS_ASCEND_QUANTIZATION_ELEMENTS_H_

#include <cstddef>
#include <cstdint>
#include <optional>

#include "ops/lib/common/refusals.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// An optional argument that names a dtype.
using Code = std::optional<int64_t>;

struct ElementType {
  bool operator==(const ElementType& other) const { return code == other.code; }
  bool is_nibble() const { return per_word > 1; }
  bool is_small_float() const { return steps > 0; }
  bool IsNamedBy(std::optional<int64_t> number) const {
    return number >= 0 && (number == code || number == torch_code ||
                           number == quantized_torch_code);
  }

  const char* name;
  int code;
  int torch_code;
  int quantized_torch_code;
  Dtype storage;
  int per_word = 1;  // The values packed into one element of `storage`.
  double least = 0;
  double greatest = 0;
  // For a float4 or float8 type, these are its smallest normal value and the
  // number of values between two powers of two. Both are 0 for other types.
  double least_normal = 0;
  int steps = 0;
};

namespace elements {
inline constexpr int kNoCode = -1;
// clang-format off
inline constexpr ElementType
    kInt4 =     {"quint4x2",         285, kNoCode, 16,      kCardlessI32, 8, -8, 7},
    kInt8 =     {"int8",             258, 1,       12,      kCardlessI8,  1, -128, 127},
    kUint8 =    {"uint8",            260, 0,       13,      kCardlessU8,  1, 0, 255},
    // The upper bound is the largest float32 that fits in an int32.
    kInt32 =    {"int32",            259, 3,       14,      kCardlessI32, 1, -0x1p31, 0x1p31 - 128},
    kE2M1 =     {"float4_e2m1fn_x2", 296, 45,      kNoCode, kCardlessU8,  2, -6, 6, 1, 2},
    kE1M2 =     {"float4_e1m2fn_x2", 297, kNoCode, kNoCode, kCardlessU8,  2, -1.75, 1.75, 1, 4},
    kE4M3 =     {"float8_e4m3fn",    292, 24,      kNoCode, kCardlessU8,  1, -448, 448, 0x1p-6, 8},
    kE5M2 =     {"float8_e5m2",      291, 23,      kNoCode, kCardlessU8,  1, -57344, 57344, 0x1p-14, 4},
    // HiFloat8 has this many steps only near 1, and fewer further away.
    kHiFloat8 = {"hifloat8",         290, kNoCode, kNoCode, kCardlessU8,  1, -32768, 32768, 0x1p-15, 8},
    kE8M0 =     {"float8_e8m0fnu",   293, 44,      kNoCode, kCardlessU8,  1, 0x1p-127, 0x1p127, 0x1p-127, 1},
    kFloat16 =  {"float16",          257, 5,       kNoCode, kCardlessF16},
    kBFloat16 = {"bfloat16",         283, 15,      kNoCode, kCardlessBF16},
    kFloat32 =  {"float32",          256, 6,       kNoCode, kCardlessF32};
// clang-format on
}  // namespace elements

// Returns the type in `accepted` that `code` names, or the first one if `code`
// is None. Fails the call for any other code.
template <size_t kCount>
ElementType AcceptElementType(Call call, const char* name,
                              std::optional<int64_t> code,
                              const ElementType (&accepted)[kCount]) {
  if (!code) return accepted[0];
  CardlessValue names[kCount];
  for (size_t i = 0; i < kCount; ++i) {
    const ElementType& element = accepted[i];
    if (element.IsNamedBy(code)) return element;
    names[i] = Boxed<const char*>(element.name).abi();
  }
  call.Fail(
      kCardlessRuntimeError, "`", name, "` is the dtype number ", *code,
      ", but only ",
      CardlessValue{.tag = kCardlessList, .count = kCount, .items = names},
      " are accepted");
}

// Returns the dtype of a result of floats. None stands for float16.
inline Dtype AcceptFloatType(Call call, const char* name,
                             std::optional<int64_t> code) {
  return AcceptElementType(
             call, name, code,
             {elements::kFloat16, elements::kBFloat16, elements::kFloat32})
      .storage;
}

// Applies `dst_type_max`, which narrows the range that dynamic scales aim at.
// The card reads it only for HiFloat8.
inline ElementType WithGreatest(Call call, ElementType element,
                                double dst_type_max) {
  if (dst_type_max == 0 || element != elements::kHiFloat8) return element;
  call.Check(dst_type_max > 0 && dst_type_max <= element.greatest,
             "`dst_type_max` is ", dst_type_max,
             ", but has to lie from 0 to 32768");
  element.least = -dst_type_max;
  element.greatest = dst_type_max;
  return element;
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ASCEND_QUANTIZATION_ELEMENTS_H_
