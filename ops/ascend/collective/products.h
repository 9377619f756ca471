// The GEMMs that the fused collective operators run.

#ifndef CARDLESS_OPS_ASCEND_COLLECTIVE_PRODUCTS_H_
#define CARDLESS_OPS_ASCEND_COLLECTIVE_PRODUCTS_H_

#include <cstdint>

#include "core/plugin/contraction.h"
#include "core/plugin/invoke.h"
#include "ops/lib/common/refusals.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// Computes a @ b + bias. If there are scales it is a quantized GEMM, whose
// other members mean what they do in npu_quant_matmul.
struct QuantizedProduct {
  Tensor Compute(Call call) const {
    if (!b_scales) {
      const Tensor c = call.Temporary(a.dtype(), {a.size(0), b.size(1)});
      return Contract(call, {}, c, a, b, call.Cast(bias, LaneType(a.dtype())));
    }
    // A column and a row of scales are given as vectors there.
    const bool flattens =
        group_sizes.is_none() && b_scales.rank() == 2 &&
        b_scales.size(0) == 1 && b_scales.size(1) == b.size(1) &&
        (!a_scales || a_scales.numel() == a.size(0) || a_scales.numel() == 1);
    return Invoke(call, "npu::npu_quant_matmul", a, b,
                  flattens ? call.Flatten(b_scales) : b_scales, Value(),
                  flattens && a_scales ? call.Flatten(a_scales) : a_scales,
                  bias, result_dtype, a_dtype, b_dtype, a_scales_dtype,
                  b_scales_dtype, group_sizes);
  }

  // Checks a GEMM of floats, in which `a` has `depth` columns by then.
  void AcceptFloats(Call call, const char* a_name, const char* b_name,
                    int64_t depth) const {
    AcceptDtypes(call, a_name, a, kFloats);
    AcceptDtypeOf(call, b_name, b, a_name, a);
    AcceptRank(call, b_name, b, 2);
    AcceptShape(call, b_name, b, {depth, b.size(1)});
    AcceptDtypes(call, "bias", bias, kFloats);
    AcceptShape(call, "bias", bias, {b.size(1)});
  }

  // Returns whether `a_scales` has to travel with the rows of `a`.
  bool has_row_scales() const {
    return a_scales && (a_scales.rank() > 1 || a_scales.numel() > 1);
  }

  Tensor a;
  Tensor b;
  Tensor bias;
  Tensor a_scales;
  Tensor b_scales;
  Value result_dtype;
  Value a_dtype;
  Value b_dtype;
  Value a_scales_dtype;
  Value b_scales_dtype;
  Value group_sizes;
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ASCEND_COLLECTIVE_PRODUCTS_H_
