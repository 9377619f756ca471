// Quantisation with scales that come from the values themselves.

#ifndef CARDLESS_OPS_ASCEND_QUANTIZATION_DYNAMIC_H_
#define CARDLESS_OPS_ASCEND_QUANTIZATION_DYNAMIC_H_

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

// scales = max |x| / greatest, along each dimension where `scales` has size 1.
inline Tensor FindScales(Call call, Tensor scales, Tensor x, double greatest) {
  return Reduce<SymmetricScale>(call, scales, kCardlessF32, {x}, greatest);
}

// Writes a float32 scale for each row of `x`, and y = x / scale. `scales` lacks
// the last dimension. A row of zeros gives zeros, and the scale 0.
inline Tensor QuantizeRows(Call call, Tensor y, Tensor scales, Tensor x,
                           const Element& element = elements::kInt8) {
  const Tensor column = scales.Unsqueeze(scales.rank());
  return Quantize(call, y, element, x,
                  {.over = FindScales(call, column, x, element.greatest)});
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ASCEND_QUANTIZATION_DYNAMIC_H_
