#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct Ceil : Pointwise<1, Promote::kExact, kNumbers> {
  static constexpr auto kOp = "aten::ceil";
  static auto Apply(auto x) { return Round<kCardlessUp>(x); }
};

}  // namespace

CARDLESS_EXPORT(Ceil);

}  // namespace cardless
