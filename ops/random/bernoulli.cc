#include <cstdint>

#include "ops/random/draw.h"

namespace cardless {
namespace {

struct Bernoulli {
  static constexpr auto kOp = "aten::bernoulli_.float";
  static Tensor Plan(Call call, Tensor self, double p, Value /*generator*/) {
    call.Check(p >= 0 && p <= 1, "expects p to be in [0, 1], but got p=", p);
    return Draw<kAnyDtype>(call, self, [p]<typename T>(uint64_t bits) {
      return UnitInterval(bits) < p;
    });
  }
};

}  // namespace

CARDLESS_EXPORT(Bernoulli);

}  // namespace cardless
