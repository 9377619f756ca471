#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct Lgamma : Pointwise<1, Promote::kFloat> {
  static constexpr auto kOp = "aten::lgamma";
  static auto Apply(auto x) { return Library<kCardlessLgamma>(x); }
};

}  // namespace

CARDLESS_EXPORT(Lgamma);

}  // namespace cardless
