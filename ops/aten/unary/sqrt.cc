#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct SquareRoot : Pointwise<1, Promote::kFloat> {
  static constexpr auto kOp = "aten::sqrt";
  static auto Apply(auto x) { return Sqrt(x); }
};

}  // namespace

CARDLESS_EXPORT(SquareRoot);

}  // namespace cardless
