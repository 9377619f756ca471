#include <cmath>
#include <cstdint>
#include <numbers>

#include "ops/random/draw.h"

namespace cardless {
namespace {

struct Normal {
  static constexpr auto kOp = "aten::normal_";
  static Tensor Plan(Call call, Tensor self, double mean, double deviation,
                     Value /*generator*/) {
    call.Check(deviation >= 0, "expects std >= 0.0, but found std ", deviation);
    // By Box and Muller, from the two halves of the bits.
    return Draw<kFloats>(call, self, [=]<typename T>(uint64_t bits) {
      using Number = LaneOf<T>;
      const auto uniform =
          static_cast<Number>((static_cast<double>(bits >> 32) + 1) * 0x1p-32);
      const auto angle = static_cast<Number>(static_cast<uint32_t>(bits) *
                                             0x1p-31 * std::numbers::pi);
      return mean +
             deviation * std::sqrt(-2 * std::log(uniform)) * std::cos(angle);
    });
  }
};

}  // namespace

CARDLESS_EXPORT(Normal);

}  // namespace cardless
