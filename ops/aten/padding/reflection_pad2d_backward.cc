#include "ops/aten/padding/borders.h"

namespace cardless {
namespace {

struct ReflectionPad2dBackward : PaddingBackward<Reflecting, 2> {
  static constexpr auto kOp = "aten::reflection_pad2d_backward";
};

}  // namespace

CARDLESS_EXPORT(ReflectionPad2dBackward);

}  // namespace cardless
