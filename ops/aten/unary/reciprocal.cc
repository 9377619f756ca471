#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct Reciprocal : Pointwise<1, Promote::kFloat> {
  static constexpr auto kOp = "aten::reciprocal";
  static auto Apply(auto x) { return 1 / x; }
};

}  // namespace

CARDLESS_EXPORT(Reciprocal);

}  // namespace cardless
