#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct Lt : Pointwise<2, Promote::kCompare> {
  static constexpr auto kOp = "aten::lt.Tensor aten::lt.Scalar";
  static auto Apply(auto a, auto b) { return a < b; }
};

}  // namespace

CARDLESS_EXPORT(Lt);

}  // namespace cardless
