#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct Floor : Pointwise<1, Promote::kExact, kNumbers> {
  static constexpr auto kOp = "aten::floor";
  static auto Apply(auto x) { return Round<kCardlessDown>(x); }
};

}  // namespace

CARDLESS_EXPORT(Floor);

}  // namespace cardless
