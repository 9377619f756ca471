#include "ops/aten/matmul/matmul.h"

namespace cardless {
namespace {

struct IntMm {
  static constexpr auto kOp = "aten::_int_mm";
  static Tensor Plan(Call call, Tensor a, Tensor b) {
    call.Check(Contains(1 << kCardlessI8 | 1 << kCardlessU8, a.dtype()) &&
                   b.dtype() == kCardlessI8,
               "expected int8 or uint8 times int8, but got ", a.dtype(),
               " and ", b.dtype());
    return Contract(
        call, {},
        call.Result(0, kCardlessI32, MatmulShapeOfAnyDtypes(call, a, b, 2)), a,
        b);
  }
};

}  // namespace

CARDLESS_EXPORT(IntMm);

}  // namespace cardless
