#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct Lerp : OnFloats<3> {
  static constexpr auto kOp = "aten::lerp.Scalar aten::lerp.Tensor";
  // Interpolating from the nearer end makes both ends exact.
  static auto Apply(auto start, auto end, auto weight) {
    const auto near_start = Abs(weight) < 0.5;
    return Fma(Select(near_start, weight, weight - 1), end - start,
               Select(near_start, start, end));
  }

  static Tensor Plan(Call call, Tensor start, Tensor end, Value weight) {
    call.CheckDtype(kFloats, start.dtype());
    call.CheckSameDtype(start, end);
    if (const Tensor weights = call.TensorOf(weight);
        weights && weights.rank() > 0)
      call.CheckSameDtype(start, weights);
    return Map<Lerp>(call, {start, end, weight}, call.Destination());
  }
};

}  // namespace

CARDLESS_EXPORT(Lerp);

}  // namespace cardless
