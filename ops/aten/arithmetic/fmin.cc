#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct Fmin : Pointwise<2> {
  static constexpr auto kOp = "aten::fmin";
  static auto Apply(auto a, auto b) { return Select(b == b, Min(a, b), a); }
};

}  // namespace

CARDLESS_EXPORT(Fmin);

}  // namespace cardless
