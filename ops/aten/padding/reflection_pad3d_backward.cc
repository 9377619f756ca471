#include "ops/aten/padding/borders.h"

namespace cardless {
namespace {

struct ReflectionPad3dBackward : PaddingBackward<Reflecting, 3> {
  static constexpr auto kOp = "aten::reflection_pad3d_backward";
};

}  // namespace

CARDLESS_EXPORT(ReflectionPad3dBackward);

}  // namespace cardless
