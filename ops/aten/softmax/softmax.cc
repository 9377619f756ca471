#include "ops/lib/softmax/softmax.h"

namespace cardless {
namespace {

template <typename Sum>
struct ReciprocalOf : Sum {
  static auto Finish(auto sum) { return 1 / sum; }
};

struct Exponential : OnFloats<2> {
  static auto Apply(auto x, auto max) {
    return SumOfExponentials::Lift(x, max);
  }
};

struct Scaled : OnFloats<2> {
  static auto Apply(auto x, auto scale) { return x * scale; }
};

struct Softmax : OnFloats<3> {
  static constexpr auto kOp = "aten::_softmax";
  static auto Apply(auto x, auto max, auto scale) {
    return Exponential::Apply(x, max) * scale;
  }

  static Tensor Plan(Call call, Tensor self, int64_t dim, bool half_to_float) {
    const Tensor result = SoftmaxResult(call, self, half_to_float);
    const Tensor max = RowMaxima(call, self, dim);
    const Tensor scale = PerRow(call, self, dim);
    const Dtype type = scale.dtype();
    // An fp16 or bf16 result cannot hold the exponentials precisely, so they
    // are computed twice instead of being stored.
    if (result.dtype() != type) {
      Reduce<ReciprocalOf<SumOfExponentials>>(call, scale, type, {self, max});
      return Map<Softmax>(call, {self, max, scale}, result);
    }
    Map<Exponential>(call, {self, max}, result);
    Reduce<ReciprocalOf<Summation<kFloats>>>(call, scale, type, {result});
    return Map<Scaled>(call, {result, scale}, result);
  }
};

}  // namespace

CARDLESS_EXPORT(Softmax);

}  // namespace cardless
