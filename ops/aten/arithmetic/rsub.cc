#include "ops/aten/arithmetic/subtraction.h"

namespace cardless {
namespace {

struct Rsub {
  static constexpr auto kOp = "aten::rsub.Tensor";
  static Tensor Plan(Call call, Tensor subtracted, Tensor from, Value alpha) {
    return Subtraction::Plan(call, from, subtracted, alpha);
  }
};

}  // namespace

CARDLESS_EXPORT(Rsub);

}  // namespace cardless
