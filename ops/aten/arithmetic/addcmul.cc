#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct Addcmul : Pointwise<3, Promote::kCommon, kNumbers> {
  static constexpr auto kOp = "aten::addcmul";
  static auto Apply(auto self, auto a, auto b, auto value) {
    return self + value * a * b;
  }
};

}  // namespace

CARDLESS_EXPORT(Addcmul);

}  // namespace cardless
