#include "ops/aten/random/draw.h"

namespace cardless {
namespace {

struct Geometric {
  static constexpr auto kOp = "aten::geometric_";
  static Tensor Plan(Call call, Tensor self, double p, Value /*generator*/) {
    call.Check(p > 0 && p < 1,
               "geometric_ expects p to be in (0, 1), but got p=", p);
    const double log_failure = __builtin_log1p(-p);
    return Draw<kNumbers>(call, self, [log_failure](auto u) {
      return Round<kCardlessUp>(Log(u) / log_failure);
    });
  }
};

}  // namespace

CARDLESS_EXPORT(Geometric);

}  // namespace cardless
