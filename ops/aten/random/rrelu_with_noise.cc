#include <array>

#include "core/plugin/pointwise.h"
#include "ops/aten/random/draw.h"

namespace cardless {
namespace {

struct LeakByNoise : OnFloats<2> {
  static auto Apply(auto x, auto slope) {
    const auto noise = Select(x <= 0, slope, 1);
    return std::array{x * noise, noise};
  }
};

struct LeakEvenly : OnFloats<1> {
  static auto Apply(auto x, auto slope) {
    return LeakByNoise::Apply(x, slope)[0];
  }
};

struct RreluWithNoise {
  static constexpr auto kOp = "aten::rrelu_with_noise";
  static Tensor Plan(Call call, Tensor self, Tensor noise, double lower,
                     double upper, bool training, Value /*generator*/) {
    call.Check(noise.sizes() == self.sizes(),
               "noise tensor shape must match self tensor shape, but got ",
               noise.sizes(), " and ", self.sizes());
    if (!training)
      return Map<LeakEvenly>(call, {self, (lower + upper) / 2},
                             call.Destination());
    const Tensor slopes = DrawTemporary(call, self.dtype(), self.sizes(),
                                        UniformFormula(lower, upper));
    call.CheckSameDtype(self, noise);
    return Map<LeakByNoise>(call, {self, slopes},
                            call.ResultLike(0, self.dtype(), self), noise)[0];
  }
};

}  // namespace

CARDLESS_EXPORT(RreluWithNoise);

}  // namespace cardless
