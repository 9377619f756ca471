#include <numbers>

#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct Sinc : Pointwise<1, Promote::kFloat> {
  static constexpr auto kOp = "aten::sinc";
  static auto Apply(auto x) {
    const auto angle = x * std::numbers::pi;
    return Select(x == 0, 1, Library<kCardlessSin>(angle) / angle);
  }
};

}  // namespace

CARDLESS_EXPORT(Sinc);

}  // namespace cardless
