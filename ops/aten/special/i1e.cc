#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct I1e : Pointwise<1, Promote::kFloat> {
  static constexpr auto kOp = "aten::special_i1e";
  static auto Apply(auto x) { return Library<kCardlessI1e>(x); }
};

}  // namespace

CARDLESS_EXPORT(I1e);

}  // namespace cardless
