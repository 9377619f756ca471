#include <cstdint>

#include "core/plugin/pointwise.h"
#include "ops/lib/normalization/slice_norms.h"

namespace cardless {
namespace {

struct Renorm : OnFloats<3> {
  static constexpr auto kOp = "aten::renorm";
  static auto Apply(auto x, auto norm, auto most) {
    return x * Select(norm > most, most / (norm + kNormGuard), 1);
  }

  static Tensor Plan(Call call, Tensor self, double order, int64_t dim,
                     double most) {
    const Tensor result = call.Result(0, self.dtype(), self.sizes());
    const Tensor norms = SliceNorms(call, self, order, dim, most);
    return Map<Renorm>(call, {self, norms, most}, result);
  }
};

}  // namespace

CARDLESS_EXPORT(Renorm);

}  // namespace cardless
