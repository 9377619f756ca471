#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct Exponential : Pointwise<1, Promote::kFloat> {
  static constexpr auto kOp = "aten::exp";
  static auto Apply(auto x) { return Exp(x); }
};

}  // namespace

CARDLESS_EXPORT(Exponential);

}  // namespace cardless
