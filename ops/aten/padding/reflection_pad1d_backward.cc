#include "ops/aten/padding/borders.h"

namespace cardless {
namespace {

struct ReflectionPad1dBackward : PaddingBackward<Reflecting, 1> {
  static constexpr auto kOp = "aten::reflection_pad1d_backward";
};

}  // namespace

CARDLESS_EXPORT(ReflectionPad1dBackward);

}  // namespace cardless
