#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct Trunc : Pointwise<1, Promote::kExact, kNumbers> {
  static constexpr auto kOp = "aten::trunc";
  static auto Apply(auto x) { return Round<kCardlessToZero>(x); }
};

}  // namespace

CARDLESS_EXPORT(Trunc);

}  // namespace cardless
