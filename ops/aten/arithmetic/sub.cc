#include "ops/aten/arithmetic/subtraction.h"

namespace cardless {
namespace {

struct Sub : Subtraction {
  static constexpr auto kOp = "aten::sub.Tensor";
};

}  // namespace

CARDLESS_EXPORT(Sub);

}  // namespace cardless
