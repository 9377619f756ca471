#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct Logistic : Pointwise<1, Promote::kFloat> {
  static constexpr auto kOp = "aten::sigmoid";
  static auto Apply(auto x) { return Sigmoid(x); }
};

}  // namespace

CARDLESS_EXPORT(Logistic);

}  // namespace cardless
