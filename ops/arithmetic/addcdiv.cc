#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct Addcdiv : Pointwise<3, Promote::kCommon, kFloats> {
  static constexpr auto kOp = "aten::addcdiv";
  static auto Apply(auto self, auto a, auto b, auto value) {
    return self + value * a / b;
  }
};

}  // namespace

CARDLESS_EXPORT(Addcdiv);

}  // namespace cardless
