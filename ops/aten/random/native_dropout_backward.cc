#include "ops/lib/random/dropout.h"

namespace cardless {
namespace {

struct NativeDropoutBackward : MaskAndScale {
  static constexpr auto kOp = "aten::native_dropout_backward";
};

}  // namespace

CARDLESS_EXPORT(NativeDropoutBackward);

}  // namespace cardless
