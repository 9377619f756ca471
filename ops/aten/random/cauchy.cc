#include <numbers>

#include "ops/aten/random/draw.h"

namespace cardless {
namespace {

struct Cauchy {
  static constexpr auto kOp = "aten::cauchy_";
  static Tensor Plan(Call call, Tensor self, double median, double sigma,
                     Value /*generator*/) {
    call.Check(sigma > 0,
               "cauchy_ expects sigma > 0.0, but found sigma=", sigma);
    call.Check(IsFloat(self.dtype()),
               "dtype must be a floating point but you specified ",
               self.dtype());
    return Draw<kFloats>(call, self, [=](auto u) {
      return median +
             sigma * Library<kCardlessTan>(std::numbers::pi * (u - 0.5));
    });
  }
};

}  // namespace

CARDLESS_EXPORT(Cauchy);

}  // namespace cardless
