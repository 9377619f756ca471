#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct Digamma : Pointwise<1, Promote::kFloat> {
  static constexpr auto kOp = "aten::digamma";
  static auto Apply(auto x) { return Library<kCardlessDigamma>(x); }
};

}  // namespace

CARDLESS_EXPORT(Digamma);

}  // namespace cardless
