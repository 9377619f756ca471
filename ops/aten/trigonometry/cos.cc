#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct Cos : Pointwise<1, Promote::kFloat> {
  static constexpr auto kOp = "aten::cos";
  static auto Apply(auto x) { return Library<kCardlessCos>(x); }
};

}  // namespace

CARDLESS_EXPORT(Cos);

}  // namespace cardless
