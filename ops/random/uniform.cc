#include <cstdint>

#include "ops/random/draw.h"

namespace cardless {
namespace {

struct Uniform {
  static constexpr auto kOp = "aten::uniform_";
  static Tensor Plan(Call call, Tensor self, double from, double to,
                     Value /*generator*/) {
    call.Check(from <= to,
               "expects to return a [from, to) range, but found from=", from,
               " > to=", to);
    return Draw<kFloats>(call, self, [=]<typename T>(uint64_t bits) {
      const double value = from + (to - from) * UnitInterval(bits);
      // Rounding may reach the open end.
      return CastElement<double>(CastElement<T>(value)) >= to ? from : value;
    });
  }
};

}  // namespace

CARDLESS_EXPORT(Uniform);

}  // namespace cardless
