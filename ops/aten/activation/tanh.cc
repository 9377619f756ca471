#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct HyperbolicTangent : Pointwise<1, Promote::kFloat> {
  static constexpr auto kOp = "aten::tanh";
  static auto Apply(auto x) { return Tanh(x); }
};

}  // namespace

CARDLESS_EXPORT(HyperbolicTangent);

}  // namespace cardless
