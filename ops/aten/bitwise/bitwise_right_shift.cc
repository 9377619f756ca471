#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct RightShift : Pointwise<2, Promote::kCommon, kIntegers> {
  static constexpr auto kOp =
      "aten::bitwise_right_shift.Tensor aten::__rshift__.Tensor "
      "aten::__rshift__.Scalar aten::__irshift__.Tensor "
      "aten::__irshift__.Scalar";
  // A count that is negative or too large shifts out every bit but the sign.
  template <typename T>
  static T Of(T x, T count) {
    constexpr T kMost = 8 * sizeof(T) - 1;
    return x >> (count < 0 || count > kMost ? kMost : count);
  }
  static auto Apply(auto x, auto count) {
    return EachLane<RightShift>(x, count);
  }
};

}  // namespace

CARDLESS_EXPORT(RightShift);

}  // namespace cardless
