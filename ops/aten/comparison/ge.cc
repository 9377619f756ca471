#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct Ge : Pointwise<2, Promote::kCompare> {
  static constexpr auto kOp = "aten::ge.Tensor aten::ge.Scalar";
  static auto Apply(auto a, auto b) { return a >= b; }
};

}  // namespace

CARDLESS_EXPORT(Ge);

}  // namespace cardless
