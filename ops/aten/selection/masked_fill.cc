#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

// If kOperands is 3, the value is a tensor. Otherwise it is a scalar, which has
// to fit the dtype.
template <int kOperands>
struct Masking : Pointwise<kOperands, Promote::kExact> {
  static auto Apply(auto x, auto mask, auto value) {
    return Select(mask == 0, x, value);
  }
};

struct MaskedFill {
  static constexpr auto kOp =
      "aten::masked_fill.Scalar aten::masked_fill.Tensor";
  static constexpr bool kOnlyMoves = true;
  static Tensor Plan(Call call, Tensor self, Tensor mask, Value value) {
    call.Check(
        mask.dtype() == kCardlessBool,
        "masked_fill_ only supports boolean masks, but got mask with dtype ",
        mask.dtype());
    Tensor result = call.Destination();
    if (!result)
      result = call.Result(0, self.dtype(), BroadcastShape(self, mask));
    const Tensor tensor = call.TensorOf(value);
    if (!tensor) return Map<Masking<2>>(call, {self, mask, value}, result);
    call.Check(tensor.rank() == 0,
               "masked_fill_ only supports a 0-dimensional value tensor, but "
               "got tensor with ",
               tensor.rank(), " dimension(s).");
    // The value is copied, because it may be an element of `self`.
    return Map<Masking<3>>(
        call, {self, mask, call.Copy(call.Temporary(self.dtype(), {}), tensor)},
        result);
  }
};

}  // namespace

CARDLESS_EXPORT(MaskedFill);

}  // namespace cardless
