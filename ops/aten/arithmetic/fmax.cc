#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct Fmax : Pointwise<2> {
  static constexpr auto kOp = "aten::fmax";
  static auto Apply(auto a, auto b) { return Select(b == b, Max(a, b), a); }
};

}  // namespace

CARDLESS_EXPORT(Fmax);

}  // namespace cardless
