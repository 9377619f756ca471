#include "ops/aten/padding/borders.h"

namespace cardless {
namespace {

struct ReflectionPad2d : Padding<Reflecting, 2> {
  static constexpr auto kOp = "aten::reflection_pad2d";
};

}  // namespace

CARDLESS_EXPORT(ReflectionPad2d);

}  // namespace cardless
