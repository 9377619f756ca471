#include <cstdint>

#include "ops/aten/scan/running.h"

namespace cardless {
namespace {

struct Logcumsumexp {
  static constexpr auto kOp = "aten::_logcumsumexp";
  static constexpr double kIdentity = -__builtin_inf();

  static double Combine(double a, double b) {
    // Subtracting equal infinities would give NaN.
    const double gap = a == b ? 0 : __builtin_fabs(a - b);
    return (a > b ? a : b) + __builtin_log1p(__builtin_exp(-gap));
  }

  static Tensor Plan(Call call, Tensor self, int64_t dim) {
    return InclusiveScan<Logcumsumexp, kFloats>(call, self, dim, self.dtype());
  }
};

}  // namespace

CARDLESS_EXPORT(Logcumsumexp);

}  // namespace cardless
