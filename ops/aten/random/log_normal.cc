#include <array>

#include "ops/aten/random/draw.h"

namespace cardless {
namespace {

struct LogNormal {
  static constexpr auto kOp = "aten::log_normal_";
  static Tensor Plan(Call call, Tensor self, double mean, double deviation,
                     Value /*generator*/) {
    call.Check(deviation > 0,
               "log_normal_ expects std > 0.0, but found std=", deviation);
    const auto normal = NormalFormula(mean, deviation);
    return Draw<kFloats>(call, self, [normal](auto u, auto v) {
      const auto pair = normal(u, v);
      return std::array{Exp(pair[0]), Exp(pair[1])};
    });
  }
};

}  // namespace

CARDLESS_EXPORT(LogNormal);

}  // namespace cardless
