#include "core/plugin/pointwise.h"
#include "ops/aten/arithmetic/euclid.h"

namespace cardless {
namespace {

struct Gcd : Pointwise<2, Promote::kCommon, kIntegers> {
  static constexpr auto kOp = "aten::gcd";
  static auto Apply(auto a, auto b) { return EachLane<Euclid>(a, b); }
};

}  // namespace

CARDLESS_EXPORT(Gcd);

}  // namespace cardless
