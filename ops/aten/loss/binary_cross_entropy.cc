#include <cstdint>

#include "core/plugin/pointwise.h"
#include "ops/aten/loss/reduction_mode.h"
#include "ops/lib/common/interval.h"

namespace cardless {
namespace {

struct BinaryCrossEntropy : OnFloats<3> {
  static constexpr auto kOp = "aten::binary_cross_entropy";

  static auto Apply(auto x, auto target, auto weight) {
    // The logarithms are clamped, so that a certain but wrong prediction has a
    // finite loss.
    constexpr int kLeastLog = -100;
    return weight * ((target - 1) * Max(kLeastLog, Log1p(-x)) -
                     target * Max(kLeastLog, Log(x)));
  }

  static Tensor Plan(Call call, Tensor self, Tensor target, Tensor weight,
                     int64_t reduction) {
    const ReductionMode mode(call, reduction);
    call.CheckSameDtype(self, target);
    call.CheckDtype(kFloats, self.dtype());
    const Tensor terms = call.ResultLike(-1, self.dtype(), self);
    Map<BinaryCrossEntropy>(call, {self, target, Value(weight).Or(1)}, terms);
    CheckInterval(call, self, 0, 1,
                  "all elements of input should be between 0 and 1");
    CheckInterval(call, target, 0, 1,
                  "all elements of target should be between 0 and 1");
    return mode.Apply(terms, self.dtype());
  }
};

}  // namespace

CARDLESS_EXPORT(BinaryCrossEntropy);

}  // namespace cardless
