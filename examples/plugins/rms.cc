#include "core/plugin/dims.h"

namespace cardless {

struct Rms : Summation<kFloats> {
  static constexpr auto kOp = "my_ops::rms";
  static constexpr auto kSignature =
      "(Tensor self, int[1] dim=[], bool keepdim=False) -> Tensor";
  static constexpr auto kSizes = "reduced(self, dim, keepdim)";

  static auto Lift(auto x) { return x * x; }
  static auto Finish(auto sum, auto count) { return Sqrt(sum / count); }

  static Tensor Plan(Call call, Tensor self, const Shape& dim, bool keepdim) {
    const ReducedDims reduced(call, self, dim, keepdim);
    return reduced.Apply<Rms>(self.dtype(), reduced.count());
  }
};
CARDLESS_EXPORT(Rms);

}  // namespace cardless
