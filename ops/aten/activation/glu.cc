#include <cstdint>

#include "core/plugin/pointwise.h"
#include "ops/lib/activation/gated_parts.h"

namespace cardless {
namespace {

struct Glu : OnFloats<2> {
  static constexpr auto kOp = "aten::glu";
  static auto Apply(auto value, auto gate) { return value * Sigmoid(gate); }

  static Tensor Plan(Call call, Tensor self, int64_t dim) {
    const GatedParts input(call, self, dim);
    return Map<Glu>(call, {input.value, input.gate}, call.Destination());
  }
};

}  // namespace

CARDLESS_EXPORT(Glu);

}  // namespace cardless
