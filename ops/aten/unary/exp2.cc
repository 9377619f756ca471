#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct Exp2 : Pointwise<1, Promote::kFloat> {
  static constexpr auto kOp = "aten::exp2";
  static auto Apply(auto x) { return Library<kCardlessExp2>(x); }
};

}  // namespace

CARDLESS_EXPORT(Exp2);

}  // namespace cardless
