#include "ops/lib/normalization/channels.h"

namespace cardless {
namespace {

struct BatchNormElemt {
  static constexpr auto kOp = "aten::batch_norm_elemt";
  // `eps` is not read, because `invstd` already includes it.
  static Tensor Plan(Call call, Tensor input, Tensor weight, Tensor bias,
                     Tensor mean, Tensor invstd, double /*eps*/) {
    const Channels channels(call, input);
    return Map<Standardized>(
        call,
        {input, channels.Read(mean), channels.Read(invstd),
         Value(channels.Read(weight)).Or(1), Value(channels.Read(bias)).Or(0)},
        call.ResultLike(0, input.dtype(), input));
  }
};

}  // namespace

CARDLESS_EXPORT(BatchNormElemt);

}  // namespace cardless
