#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct Mul : Pointwise<2> {
  static constexpr auto kOp = "aten::mul.Tensor";
  static auto Apply(auto a, auto b) { return a * b; }
};

}  // namespace

CARDLESS_EXPORT(Mul);

}  // namespace cardless
