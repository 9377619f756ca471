#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct Prelu : OnFloats<2> {
  static constexpr auto kOp = "aten::_prelu_kernel";
  static auto Apply(auto x, auto slope) { return Select(x > 0, x, x * slope); }
};

}  // namespace

CARDLESS_EXPORT(Prelu);

}  // namespace cardless
