#include <cstdint>

#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct LeftShift : Pointwise<2, Promote::kCommon, kIntegers> {
  static constexpr auto kOp =
      "aten::bitwise_left_shift.Tensor aten::__lshift__.Tensor "
      "aten::__lshift__.Scalar aten::__ilshift__.Tensor "
      "aten::__ilshift__.Scalar";
  // A count that is negative or too large shifts out every bit.
  template <typename T>
  static T Of(T x, T count) {
    return static_cast<uint64_t>(count) < 8 * sizeof(T)
               ? static_cast<T>(static_cast<uint64_t>(x) << count)
               : 0;
  }
  static auto Apply(auto x, auto count) {
    return EachLane<LeftShift>(x, count);
  }
};

}  // namespace

CARDLESS_EXPORT(LeftShift);

}  // namespace cardless
