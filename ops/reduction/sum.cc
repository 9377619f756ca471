#include <optional>

#include "core/plugin/dims.h"
#include "core/plugin/reduction.h"

namespace cardless {
namespace {

struct Sum {
  static constexpr auto kOp = "aten::sum.dim_IntList";
  static Tensor Plan(Call call, Tensor self, const Shape& dims, bool keepdim,
                     std::optional<Dtype> dtype) {
    const Dtype natural = IsFloat(self.dtype()) ? self.dtype() : kCardlessI64;
    return ReducedDims(call, self, dims, keepdim)
        .Apply<Summation<kAnyDtype>>(RequestedDtype(call, dtype, natural));
  }
};

}  // namespace

CARDLESS_EXPORT(Sum);

}  // namespace cardless
