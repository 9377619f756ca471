#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct I0 : Pointwise<1, Promote::kFloat> {
  static constexpr auto kOp = "aten::i0";
  static auto Apply(auto x) { return Library<kCardlessI0>(x); }
};

}  // namespace

CARDLESS_EXPORT(I0);

}  // namespace cardless
