#include "core/plugin/pointwise.h"
#include "ops/aten/arithmetic/division.h"
#include "ops/aten/arithmetic/euclid.h"

namespace cardless {
namespace {

struct Lcm : Pointwise<2, Promote::kCommon, kIntegers> {
  static constexpr auto kOp = "aten::lcm";
  static auto Apply(auto a, auto b) {
    return Abs(TruncatedQuotient(a, EachLane<Euclid>(a, b)) * b);
  }
};

}  // namespace

CARDLESS_EXPORT(Lcm);

}  // namespace cardless
