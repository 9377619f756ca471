#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct BitwiseOr : Pointwise<2, Promote::kCommon, kBools | kIntegers> {
  static constexpr auto kOp = "aten::bitwise_or.Tensor";
  static constexpr bool kIsLogicalOr = true;
  static auto Apply(auto a, auto b) { return a | b; }
};

}  // namespace

CARDLESS_EXPORT(BitwiseOr);

}  // namespace cardless
