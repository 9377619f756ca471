#include "core/plugin/pointwise.h"
#include "ops/aten/arithmetic/division.h"

namespace cardless {
namespace {

struct Fmod : Pointwise<2, Promote::kCommon, kNumbers> {
  static constexpr auto kOp = "aten::fmod.Tensor";
  static auto Apply(auto a, auto b) { return TruncatedRemainder(a, b); }

  static Tensor Plan(Call call, Value self, Value other) {
    return TakeRemainder<Fmod>(call, self, other);
  }
};

}  // namespace

CARDLESS_EXPORT(Fmod);

}  // namespace cardless
