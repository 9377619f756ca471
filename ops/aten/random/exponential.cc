#include "ops/aten/random/draw.h"

namespace cardless {
namespace {

struct Exponential {
  static constexpr auto kOp = "aten::exponential_";
  static Tensor Plan(Call call, Tensor self, double rate, Value /*generator*/) {
    call.Check(rate > 0,
               "exponential_ expects lambda > 0.0, but found lambda=", rate);
    call.Check(IsFloat(self.dtype()),
               "dtype must be a floating point but you specified ",
               self.dtype());
    return Draw<kFloats>(call, self, [rate](auto u) { return Log(u) / -rate; });
  }
};

}  // namespace

CARDLESS_EXPORT(Exponential);

}  // namespace cardless
