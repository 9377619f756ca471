#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct Neg : Pointwise<1, Promote::kExact, kNumbers> {
  static constexpr auto kOp = "aten::neg";
  static auto Apply(auto x) { return -x; }
};

}  // namespace

CARDLESS_EXPORT(Neg);

}  // namespace cardless
