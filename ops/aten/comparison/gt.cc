#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct Gt : Pointwise<2, Promote::kCompare> {
  static constexpr auto kOp = "aten::gt.Tensor aten::gt.Scalar";
  static auto Apply(auto a, auto b) { return a > b; }
};

}  // namespace

CARDLESS_EXPORT(Gt);

}  // namespace cardless
