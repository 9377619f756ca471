#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct Lerp : Pointwise<2, Promote::kCommon, kFloats> {
  static constexpr auto kOp = "aten::lerp.Scalar";
  // From the nearer end, so that both ends are exact.
  static auto Apply(auto start, auto end, auto weight) {
    const auto near_start = Abs(weight) < 0.5;
    return Fma(Select(near_start, weight, weight - 1), end - start,
               Select(near_start, start, end));
  }

  static Tensor Plan(Call call, Tensor start, Tensor end, Value weight) {
    call.CheckSameDtype(start, end);
    return Map<Lerp>(call, {start, end, weight}, call.Destination());
  }
};

}  // namespace

CARDLESS_EXPORT(Lerp);

}  // namespace cardless
