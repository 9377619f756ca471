// Dynamic quantization, which derives the scales from the input itself.

#ifndef CARDLESS_OPS_ASCEND_QUANTIZATION_DYNAMIC_H_
#define CARDLESS_OPS_ASCEND_QUANTIZATION_DYNAMIC_H_

#include <array>

#include "core/plugin/reduction.h"
#include "ops/ascend/quantization/quantize.h"  // IWYU pragma: export

namespace cardless {
inline namespace CARDLESS_ISA {

struct SymmetricScale : Reduction<kInFloat32> {
  template <typename V>
  static V Init() {
    return 0;
  }
  static auto Lift(auto x) { return Abs(x); }
  static auto Combine(auto a, auto b) { return Maximum(a, b); }
  static auto Finish(auto magnitude, auto greatest) {
    return magnitude / greatest;
  }
};

// Writes scales = max |x| / greatest. The maximum is taken along each dimension
// in which `scales` has size 1.
inline Tensor FindScales(Call call, Tensor scales, Tensor x, double greatest) {
  return Reduce<SymmetricScale>(call, scales, kCardlessF32, {x}, greatest);
}

// Writes one float32 scale per row of `x`, and y = x / scale. `scales` has the
// shape of `x` without its last dimension. A row of zeros gets the scale 0, and
// quantizes to zeros.
inline Tensor QuantizeRows(Call call, Tensor y, Tensor scales, Tensor x,
                           const ElementType& element = elements::kInt8,
                           Rounding rounding = Rounding::kToEven) {
  const Tensor column = scales.Unsqueeze(scales.rank());
  return Quantize(call, y, element, x,
                  {.over = FindScales(call, column, x, element.greatest)},
                  rounding);
}

// Returns the results 0 and 1: what QuantizeRows() gives, and its scales.
inline std::array<Tensor, 2> QuantizedRows(
    Call call, const ElementType& element, Tensor x,
    Rounding rounding = Rounding::kToEven) {
  const Tensor scales =
      call.Result(1, kCardlessF32, x.sizes().First(x.rank() - 1));
  return {QuantizeRows(call, QuantizedResult(call, 0, element, x.sizes()),
                       scales, x, element, rounding),
          scales};
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ASCEND_QUANTIZATION_DYNAMIC_H_
