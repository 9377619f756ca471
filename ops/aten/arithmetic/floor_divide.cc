#include "ops/aten/arithmetic/division.h"

namespace cardless {
namespace {

struct FloorDivide {
  static constexpr auto kOp = "aten::floor_divide";
  static Tensor Plan(Call call, Value self, Value other) {
    return Divide<FlooredDivision>(call, self, other);
  }
};

}  // namespace

CARDLESS_EXPORT(FloorDivide);

}  // namespace cardless
