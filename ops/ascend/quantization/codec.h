// Converts between float32 and the bit patterns, or codes, of the types of 4
// and 8 bits.
//
// HiFloat8 has a sign, a prefix that gives the width of the exponent, an
// exponent in sign and magnitude whose leading 1 is implied, and a mantissa in
// the bits that are left:
//
//   prefix   |exponent|   mantissa bits
//   11       8 to 15      1
//   10       4 to 7       2
//   01       2 to 3       3
//   001      1            3
//   0001     0            3
//   0000     The last three bits m stand for 2^(m - 23), or for zero.
//
// Its NaN takes the place of -0, and its infinity that of 1.5 * 2^15.

#ifndef CARDLESS_OPS_ASCEND_QUANTIZATION_CODEC_H_
#define CARDLESS_OPS_ASCEND_QUANTIZATION_CODEC_H_

#include <algorithm>
#include <bit>
#include <cstdint>
#include <limits>

#include "core/plugin/kernel.h"
#include "ops/ascend/quantization/elements.h"
#include "ops/lib/common/vectors.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// These are in the order of the vendor's numbers for `round_mode`.
enum class Rounding : uint8_t { kToEven, kHalfAway, kDown, kUp, kTowardZero };

inline Rounding AcceptRounding(Call call, Text round_mode) {
  NotImplementedIf(call, round_mode == "hybrid", "the `round_mode` 'hybrid'");
  return static_cast<Rounding>(
      AcceptWords(call, "round_mode", round_mode, {"rint", "round", "floor"}));
}

inline constexpr int32_t kMagnitudeBits = 0x7fffffff;
inline constexpr int32_t kInfinityBits = 0x7f800000;

// Stores the low byte of each of the first `count` lanes.
[[gnu::always_inline]] inline void StoreLowBytes(uint8_t* to,
                                                 Register<int32_t> lanes,
                                                 int count) {
  // GCC vectorises a conversion only if it halves the size.
  using Shorts [[gnu::vector_size(sizeof lanes / 2)]] = uint16_t;
  using Bytes [[gnu::vector_size(sizeof lanes / 4)]] = uint8_t;
  const auto bytes =
      __builtin_convertvector(__builtin_convertvector(lanes, Shorts), Bytes);
  __builtin_memcpy(to, &bytes, count);
}

struct Encoder {
  using Bits = Register<int32_t>;
  using Floats = Register<float>;

  // Writes one code to each byte. A value beyond the type's range saturates,
  // and NaN becomes 0 in a type that has none.
  void Encode(uint8_t* codes, const float* values, int64_t length) const {
    // The stores of bytes could alias the members, so the loops use a copy.
    const Encoder self = *this;
    if (element == elements::kHiFloat8) {
      Store(codes, values, length, [=](Bits x) { return self.HiFloat8(x); });
    } else if (element.is_small_float()) {
      Store(codes, values, length, [=](Bits x) { return self.SmallFloat(x); });
    } else {
      Store(codes, values, length, [=](Bits x) { return self.Integer(x); });
    }
  }

  ElementType element;
  // HiFloat8 always rounds ties away from zero.
  Rounding rounding = Rounding::kToEven;
  // Without this, HiFloat8 overflows to infinity.
  bool saturates = true;

 private:
  static void Store(uint8_t* codes, const float* values, int64_t length,
                    auto encode) {
    constexpr int kLanes = kLanesFor<float>;
    ForEachVector<kLanes>(length, [=](int64_t i, auto... count) {
      StoreLowBytes(
          codes + i,
          encode(std::bit_cast<Bits>(LoadLanes(values + i, count...))),
          std::min({kLanesFor<float>, count...}));
    });
  }

  static int32_t BitsOf(double number) {
    return std::bit_cast<int32_t>(static_cast<float>(number));
  }

  static Bits AtMost(Bits x, int32_t most) { return x < most ? x : most; }
  static Bits AtLeast(Bits x, int32_t least) { return x > least ? x : least; }

  // Rounds a magnitude to an integer. A mask is -1 where it holds.
  [[gnu::always_inline]] Bits Rounded(Floats magnitude,
                                      Bits is_negative) const {
    const Bits whole = __builtin_convertvector(magnitude, Bits);
    const Floats rest = magnitude - __builtin_convertvector(whole, Floats);
    if (rounding == Rounding::kHalfAway) return whole - (rest >= 0.5F);
    if (rounding == Rounding::kDown) return whole - (is_negative & (rest > 0));
    if (rounding == Rounding::kUp) return whole - (~is_negative & (rest > 0));
    if (rounding == Rounding::kTowardZero) return whole;
    return whole - (rest > 0.5F) + (whole & 1 & (rest == 0.5F));
  }

  [[gnu::always_inline]] Bits Integer(Bits x) const {
    const Bits magnitude = x & kMagnitudeBits;
    const Bits limit =
        x < 0 ? Bits{} + BitsOf(-element.least) : BitsOf(element.greatest);
    const Bits level = Rounded(
        std::bit_cast<Floats>(magnitude < limit ? magnitude : limit), x < 0);
    return (x < 0 ? -level : level) & (magnitude <= kInfinityBits);
  }

  [[gnu::always_inline]] Bits SmallFloat(Bits x) const {
    const int width = std::countr_zero(static_cast<unsigned>(element.steps));
    const int32_t least_normal = BitsOf(element.least_normal);
    const Bits magnitude = AtMost(x & kMagnitudeBits, BitsOf(element.greatest));
    const Bits binade = AtLeast(magnitude & kInfinityBits, least_normal);
    const Bits steps_per_unit = ((254 + width) << 22) - (binade >> 1);
    const Bits step = Rounded(std::bit_cast<Floats>(magnitude) *
                                  std::bit_cast<Floats>(steps_per_unit << 1),
                              x < 0);
    const bool is_nibble = element.is_nibble();
    const Bits code = ((binade - least_normal) >> (23 - width)) + step +
                      ((x < 0) & (is_nibble ? 8 : 128));
    return (x & kMagnitudeBits) > kInfinityBits ? (is_nibble ? 0 : 127) : code;
  }

  [[gnu::always_inline]] Bits HiFloat8(Bits x) const {
    const auto exponent_of = [](Bits bits) { return (bits >> 23) - 127; };
    const auto size_of = [](Bits e) { return e < 0 ? -e : e; };
    const auto width_of = [](Bits size) {
      return 3 + (size > 3) + (size > 7) + (size > 15);
    };
    const Bits given = x & kMagnitudeBits;
    Bits bits = AtMost(AtLeast(given, BitsOf(0x1p-22)),
                       BitsOf(saturates ? element.greatest : 0x1.8p15));
    const Bits unit = 1 << (23 - width_of(size_of(exponent_of(bits))));
    bits = (bits + (unit >> 1)) & -unit;

    const Bits exponent = exponent_of(bits);
    const Bits size = size_of(exponent);
    const Bits width = width_of(size);
    // This is the implied 1 of the exponent, where its sign is stored.
    const Bits lead = size > 7 ? 8 : size > 3 ? 4 : size > 1 ? 2 : size;
    const Bits prefix = size > 7   ? 0x60
                        : size > 1 ? lead << 4
                                   : 8 + (size << 3);
    const Bits normal = prefix | (size ^ (lead & (exponent > 0))) << width |
                        (bits & 0x7fffff) >> (23 - width);
    const Bits code = (size > 15 ? exponent + 23 : normal) | ((x < 0) & 128);
    return given > kInfinityBits ? 128 : code & (given >= BitsOf(0x1p-23));
  }
};

// Holds the value of each code of one type.
class Decoder {
 public:
  explicit Decoder(const ElementType& element)
      : is_nibble_(element.is_nibble()) {
    for (int code = 0; code < (is_nibble_ ? 16 : 256); ++code)
      values_[code] = ValueOf(element, code);
  }

  // Decodes `count` values, starting with the one whose index is `first`.
  void Decode(float* __restrict to, const uint8_t* codes, int64_t first,
              int64_t count) const {
    if (!is_nibble_) {
#pragma GCC unroll 8
      for (int64_t i = 0; i < count; ++i) to[i] = values_[codes[first + i]];
      return;
    }
    codes += first / 2;
    int64_t i = 0;
    if (first % 2 != 0 && count > 0) to[i++] = values_[*codes++ >> 4];
#pragma GCC unroll 4
    for (; i + 1 < count; i += 2, ++codes) {
      to[i] = values_[*codes & 15];
      to[i + 1] = values_[*codes >> 4];
    }
    if (i < count) to[i] = values_[*codes & 15];
  }

 private:
  static constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
  static constexpr float kInfinity = std::numeric_limits<float>::infinity();

  static float PowerOfTwo(int exponent) {
    return std::bit_cast<float>((exponent + 127) << 23);
  }

  static float ValueOf(const ElementType& element, int code) {
    const int sign = element.is_nibble() ? 8 : 128;
    if (!element.is_small_float())
      return static_cast<float>((code ^ sign) - sign);
    if (element == elements::kE8M0)
      return code == 255 ? kNan
             : code == 0 ? 0x1p-127F
                         : PowerOfTwo(code - 127);
    const bool is_hifloat = element == elements::kHiFloat8;
    if (is_hifloat && code == sign) return kNan;
    const float magnitude =
        is_hifloat ? HiFloat8(code & ~sign) : SmallFloat(element, code & ~sign);
    return code < sign ? magnitude : -magnitude;
  }

  static float SmallFloat(const ElementType& element, int code) {
    const int width = std::countr_zero(static_cast<unsigned>(element.steps));
    const int binade = std::max((code >> width) - 1, 0);
    const auto value =
        static_cast<float>((code - (binade << width)) * element.least_normal *
                           PowerOfTwo(binade - width));
    if (value <= element.greatest) return value;
    return element == elements::kE5M2 && code % 4 == 0 ? kInfinity : kNan;
  }

  static float HiFloat8(int code) {
    if (code < 8) return code == 0 ? 0 : PowerOfTwo(code - 23);
    if (code == 0x6f) return kInfinity;
    const int width = code >= 0x60 ? 1 : code >= 0x40 ? 2 : 3;
    const int lead = code >= 0x60   ? 8
                     : code >= 0x20 ? code >> 5 << 1
                                    : code >> 4;
    const int field = code >> width;
    const int size = lead == 0 ? 0 : lead | (field & (lead - 1));
    const int steps = 1 << width;
    return static_cast<float>(steps + code % steps) *
           PowerOfTwo(((field & lead) != 0 ? -size : size) - width);
  }

  bool is_nibble_;
  float values_[256];
};

// Returns the number of values in each element of a tensor of codes.
inline int ValuesPerElement(const ElementType& element, Dtype storage) {
  return element.is_nibble() ? 2 * SizeOf(storage) : 1;
}

// Returns the values of `codes` in a new contiguous tensor of float32. Values
// of 4 bits are packed along the last dimension.
inline Tensor Decoded(Call call, const ElementType& element, Tensor codes) {
  Shape sizes = codes.sizes();
  if (element.is_nibble()) {
    call.Check(sizes.size() > 0, "a tensor of ", element.name,
               " needs a dimension");
    sizes[-1] *= ValuesPerElement(element, codes.dtype());
  }
  const Tensor values = call.Temporary(kCardlessF32, sizes);
  Launch(
      call,
      [element](Run run, View<float> values, View<const uint8_t> codes) {
        const Decoder decoder(element);
        run.ForRanges(values.numel(), 2, [&](int64_t begin, int64_t end) {
          decoder.Decode(values.data() + begin, codes.data(), begin,
                         end - begin);
        });
      },
      Writes(values), Reads(call.Flatten(codes)));
  return values;
}

// Returns the type of a tensor's own dtype. An int32 holds int4 values.
inline ElementType ElementOf(Dtype dtype) {
  switch (dtype) {
    case kCardlessF8E4M3:
      return elements::kE4M3;
    case kCardlessF8E5M2:
      return elements::kE5M2;
    case kCardlessF8E8M0:
      return elements::kE8M0;
    case kCardlessI8:
      return elements::kInt8;
    case kCardlessI32:
      return elements::kInt4;
    case kCardlessF16:
      return elements::kFloat16;
    case kCardlessBF16:
      return elements::kBFloat16;
    default:
      return IsFloat(dtype) ? elements::kFloat32 : elements::kUint8;
  }
}

inline constexpr DtypeSet kByteDtypes =
    kFloat8s | 1 << kCardlessI8 | 1 << kCardlessU8;
inline constexpr DtypeSet kCodeDtypes = kByteDtypes | 1 << kCardlessI32;

// A tensor, and the argument such as `x_dtype` that may name another type for
// its bytes.
struct Coded {
  bool is_reinterpreted() const {
    if (!code || ElementOf(tensor.dtype()).IsNamedBy(code)) return false;
    if (tensor.dtype() == kCardlessI32)
      return !elements::kInt32.IsNamedBy(code);
    return tensor.dtype() != kCardlessI64 || !IsInt64(*code);
  }

  // Returns the type of the codes, or fails if the tensor holds none.
  ElementType AcceptElement(Call call) const {
    const ElementType element =
        !is_reinterpreted()
            ? ElementOf(tensor.dtype())
            : AcceptElementType(
                  call, name, code,
                  {elements::kE4M3, elements::kE5M2, elements::kHiFloat8,
                   elements::kE8M0, elements::kE2M1, elements::kE1M2,
                   elements::kInt8, elements::kInt4});
    const int bytes = SizeOf(tensor.dtype());
    call.Check(element != elements::kUint8 &&
                   (bytes == 1 || (bytes == 4 && element.is_nibble())),
               "`", name, "` has the dtype ", tensor.dtype(),
               ", but needs one of 8 bits. For uint8, the argument for its "
               "dtype has to say what the bytes hold");
    return element;
  }

  const char* name;
  Tensor tensor;
  Code code;

 private:
  // PyTorch and the vendor each have a number for int64 and for uint64.
  static bool IsInt64(int64_t number) {
    return number == 4 || number == 29 || number == 265 || number == 266;
  }
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ASCEND_QUANTIZATION_CODEC_H_
