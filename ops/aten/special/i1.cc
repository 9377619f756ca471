#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct I1 : Pointwise<1, Promote::kFloat> {
  static constexpr auto kOp = "aten::special_i1";
  static auto Apply(auto x) { return Library<kCardlessI1>(x); }
};

}  // namespace

CARDLESS_EXPORT(I1);

}  // namespace cardless
