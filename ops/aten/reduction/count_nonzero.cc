#include "core/plugin/dims.h"

namespace cardless {
namespace {

struct CountNonzero {
  static constexpr auto kOp = "aten::count_nonzero.dim_IntList";
  static Tensor Plan(Call call, Tensor self, const Shape& dims) {
    return ReducedDims(call, call.Cast(self, kCardlessBool), dims, false)
        .Apply<Summation<1 << kCardlessI64>>(kCardlessI64);
  }
};

}  // namespace

CARDLESS_EXPORT(CountNonzero);

}  // namespace cardless
