#include "ops/aten/padding/borders.h"

namespace cardless {
namespace {

struct ReflectionPad1d : Padding<Reflecting, 1> {
  static constexpr auto kOp = "aten::reflection_pad1d";
};

}  // namespace

CARDLESS_EXPORT(ReflectionPad1d);

}  // namespace cardless
