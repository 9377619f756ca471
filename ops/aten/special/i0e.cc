#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct I0e : Pointwise<1, Promote::kFloat> {
  static constexpr auto kOp = "aten::special_i0e";
  static auto Apply(auto x) { return Library<kCardlessI0e>(x); }
};

}  // namespace

CARDLESS_EXPORT(I0e);

}  // namespace cardless
