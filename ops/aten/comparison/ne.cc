#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct Ne : Pointwise<2, Promote::kCompare> {
  static constexpr auto kOp = "aten::ne.Tensor aten::ne.Scalar";
  static constexpr bool kTestsEquality = true;
  static auto Apply(auto a, auto b) { return a != b; }
};

}  // namespace

CARDLESS_EXPORT(Ne);

}  // namespace cardless
