#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct Cosh : Pointwise<1, Promote::kFloat> {
  static constexpr auto kOp = "aten::cosh";
  static auto Apply(auto x) { return Library<kCardlessCosh>(x); }
};

}  // namespace

CARDLESS_EXPORT(Cosh);

}  // namespace cardless
