#include <cstdint>

#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct Polygamma : Pointwise<1, Promote::kFloat> {
  static constexpr auto kOp = "aten::polygamma";
  static auto Apply(auto x, auto n) {
    return Library<kCardlessPolygamma>(n, x);
  }

  static Tensor Plan(Call call, int64_t n, Tensor self) {
    call.Check(n >= 0, "polygamma(n, x) does not support negative n, but got ",
               n);
    return Map<Polygamma>(call, {self, n}, call.Destination());
  }
};

}  // namespace

CARDLESS_EXPORT(Polygamma);

}  // namespace cardless
