#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct Threshold : Pointwise<1, Promote::kCommon, kNumbers> {
  static constexpr auto kOp = "aten::threshold";
  static auto Apply(auto x, auto threshold, auto value) {
    return Select(x <= threshold, value, x);
  }
};

}  // namespace

CARDLESS_EXPORT(Threshold);

}  // namespace cardless
