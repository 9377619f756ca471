#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct Absolute : Pointwise<1, Promote::kExact, kNumbers> {
  static constexpr auto kOp = "aten::abs";
  static auto Apply(auto x) { return Abs(x); }
};

}  // namespace

CARDLESS_EXPORT(Absolute);

}  // namespace cardless
