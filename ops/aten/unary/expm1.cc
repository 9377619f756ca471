#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct ExponentialLessOne : Pointwise<1, Promote::kFloat> {
  static constexpr auto kOp = "aten::expm1";
  static auto Apply(auto x) { return Expm1(x); }
};

}  // namespace

CARDLESS_EXPORT(ExponentialLessOne);

}  // namespace cardless
