#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct Hardtanh : Pointwise<1, Promote::kExact, kNumbers> {
  static constexpr auto kOp = "aten::hardtanh";
  static auto Apply(auto x, auto min, auto max) {
    return Minimum(Maximum(x, min), max);
  }

  static Tensor Plan(Call call, Tensor self, Value min, Value max) {
    call.Check(
        self.dtype() != kCardlessU8 || (min.number() > -1 && max.number() > -1),
        "cannot do hardtanh on an unsigned type with negative limits");
    return Map<Hardtanh>(call, {self, min, max}, call.Destination());
  }
};

}  // namespace

CARDLESS_EXPORT(Hardtanh);

}  // namespace cardless
