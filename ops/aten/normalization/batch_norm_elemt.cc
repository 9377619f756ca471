#include "ops/lib/normalization/channels.h"

namespace cardless {
namespace {

struct BatchNormElemt {
  static constexpr auto kOp = "aten::batch_norm_elemt";
  static Tensor Plan(Call call, Tensor input, Tensor weight, Tensor bias,
                     Tensor mean, Tensor invstd,
                     double /*eps, which is in invstd*/) {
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
