// Quantization with given scales, to integers, float8 or float4. For example:
//
//   Quantized(call, 0, elements::kInt8, x, {.over = scale, .plus = zero});

#ifndef CARDLESS_OPS_ASCEND_QUANTIZATION_QUANTIZE_H_
#define CARDLESS_OPS_ASCEND_QUANTIZATION_QUANTIZE_H_

#include <algorithm>
#include <cstdint>
#include <limits>

#include "core/plugin/invoke.h"
#include "core/plugin/kernel.h"
#include "core/plugin/pointwise.h"
#include "ops/ascend/quantization/codec.h"     // IWYU pragma: export
#include "ops/ascend/quantization/elements.h"  // IWYU pragma: export
#include "ops/ascend/quantization/nibbles.h"
#include "ops/lib/common/vectors.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// Quantization computes in float32, as on the card, even for a float64 input.
inline constexpr DtypeSet kInFloat32 = kHalves | 1 << kCardlessF32;
template <int kOperandCount>
using InFloat32 = Pointwise<kOperandCount, Promote::kCommon, kInFloat32>;

inline Tensor AsFloat32(Call call, Tensor tensor) {
  return call.Cast(tensor, kCardlessF32);
}

// The map x * times / over + plus. Each member is a number, a tensor or None.
struct Affine {
  Value times;
  Value over;
  Value plus;
};

// Queues Op with the inputs `x`, the three members of `affine`, and `numbers`.
template <typename Op>
Tensor MapAffine(Call call, Tensor y, Tensor x, const Affine& affine,
                 auto... numbers) {
  const auto part = [&](Value value, double neutral) {
    const Tensor tensor = call.TensorOf(value);
    return tensor ? Value(AsFloat32(call, tensor)) : value.Or(neutral);
  };
  return Map<Op>(call,
                 {x.dtype() == kCardlessF64 ? AsFloat32(call, x) : x,
                  part(affine.times, 1), part(affine.over, 1),
                  part(affine.plus, -0.0), numbers...},
                 y);
}

struct Rescaling : InFloat32<4> {
  static auto Apply(auto x, auto times, auto over, auto plus) {
    return x * times / over + plus;
  }
};

inline Tensor Rescale(Call call, Tensor y, Tensor x, const Affine& affine) {
  return MapAffine<Rescaling>(call, y, x, affine);
}

inline Tensor Rescaled(Call call, Tensor x, const Affine& affine) {
  return Rescale(call, call.Temporary(kCardlessF32, x.sizes()), x, affine);
}

// Rounds to the nearest integer, with ties to even. It saturates, and maps NaN
// to 0.
struct NearestInteger : InFloat32<4> {
  static auto Apply(auto x, auto times, auto over, auto plus, auto least,
                    auto greatest) {
    const auto y = Rescaling::Apply(x, times, over, plus);
    return Select(y == y, Round<kCardlessToEven>(Min(Max(y, least), greatest)),
                  0);
  }
};

// Returns the largest power of two that is at most |x|, or 0 for a denormal.
template <typename V>
V BinadeOf(V x) {
  return x & std::numeric_limits<float>::infinity();
}

// Returns the exponent field of the float32 `x`, whose sign bit must be clear.
template <typename V>
V BiasedExponentOf(V x) {
  const auto bits = x.ToBits().template With<kCardlessShiftRight, 23>();
  return (V::FromBits(bits) | 0x1p23) - 0x1p23;
}

// A block of zeros has the dynamic scale 0, and has to stay zeros.
struct RescalingOfZeros : InFloat32<4> {
  static auto Apply(auto x, auto times, auto over, auto plus) {
    return Rescaling::Apply(x, times, Select((x == 0) & (over == 0), 1, over),
                            plus);
  }
};

// Allocates the result that holds a quantized tensor of the shape `sizes`.
inline Tensor QuantizedResult(Call call, int result, const ElementType& element,
                              Shape sizes) {
  if (element.is_nibble()) {
    call.Check(sizes.size() > 0 && sizes[-1] % element.per_word == 0, "for ",
               element.name, " the last dimension has to be a multiple of ",
               element.per_word, ", but the shape is ", sizes);
    sizes[-1] /= element.per_word;
  }
  return call.Result(result, element.storage, sizes);
}

// Allocates a result of zeros, for one that the card leaves unwritten.
inline Tensor ZerosResult(Call call, int result, Dtype dtype,
                          const Shape& sizes) {
  return Invoke(call, "aten::zero_", call.Result(result, dtype, sizes));
}

// A float8 result is computed as bytes. This gives it the dtype that the caller
// expects.
inline Tensor WithTrueDtype(Call call, Tensor y, const ElementType& element) {
  if (y.dtype() != kCardlessU8 || !element.is_small_float() ||
      element.is_nibble() || element.torch_code == elements::kNoCode)
    return y;
  return Invoke(call, "aten::view.dtype", y, element.torch_code);
}

// Copies the contiguous `codes` to `y`, in whose dtype they are exact. A
// general cast would be several times slower, since it has to saturate.
inline Tensor StoreCodes(Call call, Tensor y, Tensor codes) {
  constexpr DtypeSet kBytes = 1 << kCardlessI8 | 1 << kCardlessU8;
  if (!Contains(kBytes, y.dtype()) || codes.dtype() != kCardlessF16 ||
      !y.is_contiguous() || y.sizes() != codes.sizes())
    return call.Copy(y, codes);
  const auto kernel = [](Run run, View<uint8_t> y, View<const Half> codes) {
    constexpr int kLanes = kLanesFor<Half>;
    run.ForRanges(y.numel(), 1, [&](int64_t begin, int64_t end) {
      ForEachVector<kLanes>(
          end - begin, [from = codes.data() + begin, to = y.data() + begin](
                           int64_t i, auto... count) {
            const auto words = __builtin_convertvector(
                LoadLanes(from + i, count...), Register<int32_t>);
            StoreLowBytes(to + i, words, std::min({kLanesFor<Half>, count...}));
          });
    });
  };
  Launch(call, kernel, Writes(y), Reads(codes));
  return y;
}

// Rounds the float32 tensor `x` into the contiguous `y`, for a type of 4 or 8
// bits. Returns `y` with its true dtype.
inline Tensor Encode(Call call, Tensor y, const Encoder& encoder, Tensor x) {
  const bool packs = encoder.element.is_nibble();
  const Tensor codes = packs ? call.Temporary(kCardlessU8, x.sizes()) : y;
  Launch(
      call,
      [encoder](Run run, View<uint8_t> codes, View<const float> x) {
        run.ForRanges(x.numel(), 4, [&](int64_t begin, int64_t end) {
          encoder.Encode(codes.data() + begin, x.data() + begin, end - begin);
        });
      },
      Writes(codes), Reads(call.Flatten(x)));
  return packs ? PackNibbles(call, y, codes)
               : WithTrueDtype(call, y, encoder.element);
}

// Rounds `x` into a new result. That has its true dtype from the start, since a
// plan that calls another operator to change the dtype is not cached. So the
// operator has to name float8 in its kStorageDtypes.
inline Tensor Encoded(Call call, int result, const Encoder& encoder, Tensor x) {
  ElementType stored = encoder.element;
  if (stored == elements::kE4M3) stored.storage = kCardlessF8E4M3;
  if (stored == elements::kE5M2) stored.storage = kCardlessF8E5M2;
  return Encode(call, QuantizedResult(call, result, stored, x.sizes()), encoder,
                x);
}

// Quantizes `x` into `y` and returns `y`, which must be contiguous unless the
// type is an integer of 8 bits or more. Integers always round to even.
inline Tensor Quantize(Call call, Tensor y, const ElementType& element,
                       Tensor x, const Affine& affine,
                       Rounding rounding = Rounding::kToEven) {
  if (element.is_small_float()) {
    return Encode(
        call, y, {element, rounding},
        MapAffine<RescalingOfZeros>(
            call, call.Temporary(kCardlessF32, x.sizes()), x, affine));
  }
  // A float formula can only write floats, and fp16 holds every 8-bit integer
  // exactly.
  const Tensor codes = call.Temporary(
      element == elements::kInt32 ? kCardlessF32 : kCardlessF16, x.sizes());
  MapAffine<NearestInteger>(call, codes, x, affine, element.least,
                            element.greatest);
  if (!element.is_nibble()) return StoreCodes(call, y, codes);
  return PackNibbles(
      call, y, StoreCodes(call, call.Temporary(kCardlessI8, x.sizes()), codes));
}

// Quantizes `x` into a new result.
inline Tensor Quantized(Call call, int result, const ElementType& element,
                        Tensor x, const Affine& affine,
                        Rounding rounding = Rounding::kToEven) {
  return Quantize(call, QuantizedResult(call, result, element, x.sizes()),
                  element, x, affine, rounding);
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ASCEND_QUANTIZATION_QUANTIZE_H_
