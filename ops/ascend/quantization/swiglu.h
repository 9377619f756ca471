// The SwiGLU and smoothing steps that several operators run before they
// quantize.

#ifndef CARDLESS_OPS_ASCEND_QUANTIZATION_SWIGLU_H_
#define CARDLESS_OPS_ASCEND_QUANTIZATION_SWIGLU_H_

#include <cstdint>
#include <limits>

#include "ops/ascend/quantization/groups.h"
#include "ops/ascend/quantization/quantize.h"
#include "ops/lib/activation/gated_parts.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// With the default options, the result is silu(gate) * value.
struct SwigluOptions {
  double limit = std::numeric_limits<double>::infinity();
  double alpha = 1;
  double bias = 0;
};

struct ClampedSwiglu : InFloat32<2> {
  static auto Apply(auto gate, auto value, auto limit, auto alpha, auto bias) {
    gate = Minimum(gate, limit);
    value = Maximum(Minimum(value, limit), -limit);
    return gate * Sigmoid(alpha * gate) * (value + bias);
  }
};

// `gate` and `value` must be float32.
inline Tensor Swiglu(Call call, Tensor gate, Tensor value,
                     const SwigluOptions& options) {
  return Map<ClampedSwiglu>(
      call, {gate, value, options.limit, options.alpha, options.bias},
      call.Temporary(kCardlessF32, gate.sizes()));
}

inline Tensor Swiglu(Call call, Tensor x, bool gate_is_first,
                     const SwigluOptions& options = {}) {
  const GatedParts parts(call, x, -1, gate_is_first);
  return Swiglu(call, parts.gate, parts.value, options);
}

// The vendor's `swiglu_mode` 0 ignores `options`. In mode 1 the gates and the
// values alternate, and otherwise each are a half of `x`.
inline Tensor SwigluInMode(Call call, Tensor x, int dim, bool gate_is_first,
                           int64_t mode, const SwigluOptions& options) {
  AcceptRange(call, "swiglu_mode", mode, 0, 2);
  call.Check(options.limit > 0, "`clamp_limit` is ", options.limit,
             ", but has to be positive");
  GatedParts parts(call, x, dim, gate_is_first);
  if (mode == 1) {
    Shape strides = x.strides();
    strides[dim] *= 2;
    parts.gate = x.Strided(parts.gate.sizes(), strides);
    parts.value = x.Strided(parts.gate.sizes(), strides, x.stride(dim));
  }
  return Swiglu(call, parts.gate, parts.value,
                mode == 0 ? SwigluOptions() : options);
}

// Multiplies each row of `y` in place by its group's smoothing scales. It does
// nothing if `scales` is absent.
inline void Smooth(Call call, Tensor y, const RowGroups& groups,
                   const char* name, Tensor scales) {
  if (scales)
    Rescale(call, y, y, {.times = SpreadOver(call, y, groups, name, scales)});
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ASCEND_QUANTIZATION_SWIGLU_H_
