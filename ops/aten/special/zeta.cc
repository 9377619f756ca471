#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct Zeta : Pointwise<2, Promote::kFloat> {
  static constexpr auto kOp = "aten::special_zeta";
  static auto Apply(auto x, auto q) { return Library<kCardlessZeta>(x, q); }
};

}  // namespace

CARDLESS_EXPORT(Zeta);

}  // namespace cardless
