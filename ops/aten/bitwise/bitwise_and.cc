#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct BitwiseAnd : Pointwise<2, Promote::kCommon, kBools | kIntegers> {
  static constexpr auto kOp = "aten::bitwise_and.Tensor";
  static auto Apply(auto a, auto b) { return a & b; }
};

}  // namespace

CARDLESS_EXPORT(BitwiseAnd);

}  // namespace cardless
