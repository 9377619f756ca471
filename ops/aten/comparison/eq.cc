#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct Eq : Pointwise<2, Promote::kCompare> {
  static constexpr auto kOp = "aten::eq.Tensor aten::eq.Scalar";
  static constexpr bool kTestsEquality = true;
  static auto Apply(auto a, auto b) { return a == b; }
};

}  // namespace

CARDLESS_EXPORT(Eq);

}  // namespace cardless
