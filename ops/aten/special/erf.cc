#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct Erf : Pointwise<1, Promote::kFloat> {
  static constexpr auto kOp = "aten::erf";
  static auto Apply(auto x) { return Library<kCardlessErf>(x); }
};

}  // namespace

CARDLESS_EXPORT(Erf);

}  // namespace cardless
