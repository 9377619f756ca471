#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct Le : Pointwise<2, Promote::kCompare> {
  static constexpr auto kOp = "aten::le.Tensor aten::le.Scalar";
  static auto Apply(auto a, auto b) { return a <= b; }
};

}  // namespace

CARDLESS_EXPORT(Le);

}  // namespace cardless
