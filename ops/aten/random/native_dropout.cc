#include <array>
#include <optional>

#include "core/plugin/pointwise.h"
#include "ops/aten/random/draw.h"
#include "ops/lib/random/dropout.h"

namespace cardless {
namespace {

struct NativeDropout {
  static constexpr auto kOp = "aten::native_dropout";
  static std::array<Tensor, 2> Plan(Call call, Tensor input, double p,
                                    std::optional<bool> train) {
    const Tensor mask = call.Result(1, kCardlessBool, input.sizes());
    const Tensor result = call.ResultLike(0, input.dtype(), input);
    if (!train.value_or(true) || input.numel() == 0) {
      return {call.Copy(result, input), Fill<kBools>(call, mask, true)};
    }
    call.Check(p >= 0 && p <= 1,
               "dropout probability has to be between 0 and 1, but got ", p);
    call.Check(IsFloat(input.dtype()),
               "expected a floating-point input, but got ", input.dtype());
    Draw<kBools>(call, mask, BernoulliFormula(1 - p));
    return {Map<MaskAndScale>(call, {input, mask, p == 1 ? 0 : 1 / (1 - p)},
                              result),
            mask};
  }
};

}  // namespace

CARDLESS_EXPORT(NativeDropout);

}  // namespace cardless
