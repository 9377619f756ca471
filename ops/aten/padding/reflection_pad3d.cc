#include "ops/aten/padding/borders.h"

namespace cardless {
namespace {

struct ReflectionPad3d : Padding<Reflecting, 3> {
  static constexpr auto kOp = "aten::reflection_pad3d";
};

}  // namespace

CARDLESS_EXPORT(ReflectionPad3d);

}  // namespace cardless
