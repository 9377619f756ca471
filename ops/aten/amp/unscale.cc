
#include "core/plugin/pointwise.h"
#include "core/plugin/reduction.h"

namespace cardless {
namespace {

struct AnyNotFinite : Greatest<kFloats> {
  template <typename V>
  static V Init() {
    return 0;
  }
  static auto Lift(auto x) { return Select(x - x == 0, decltype(x)(0), 1); }
};

struct Either : OnFloats<2> {
  static auto Apply(auto a, auto b) { return Max(a, b); }
};

struct Unscale : OnFloats<2> {
  static constexpr auto kOp =
      "aten::_amp_foreach_non_finite_check_and_unscale_";
  // This operator multiplies, but its infinities must not be saturated, because
  // loss scaling relies on them to detect an overflow.
  static constexpr bool kOnlyMoves = true;
  static auto Apply(auto grad, auto inverse_scale) {
    return grad * inverse_scale;
  }

  static void Plan(Call call, List<Tensor> grads, Tensor found,
                   Tensor inverse_scale) {
    for (const Tensor number : {found, inverse_scale}) {
      call.Check(
          number.numel() == 1 && number.dtype() == kCardlessF32,
          "found_inf and inv_scale must be float tensors of one element");
    }
    const Tensor here = call.Temporary(kCardlessF32, {});
    for (int i = 0; i < grads.size(); ++i) {
      // A gradient of rank 0 is viewed as a vector. The scale then has a
      // dimension too, so its fp32 takes part in type promotion.
      const Tensor grad =
          grads[i].rank() == 0 ? grads[i].MoveLast(0) : grads[i];
      const Shape ones = Shape::Filled(grad.rank(), 1);
      Reduce<AnyNotFinite>(call, here.Expand(ones), LaneType(grad.dtype()),
                           {grad});
      Map<Either>(call, {found, here}, found);
      Map<Unscale>(call, {grad, inverse_scale.Arrange({}).Expand(ones)}, grad);
    }
  }
};

}  // namespace

CARDLESS_EXPORT(Unscale);

}  // namespace cardless
