#include "core/plugin/pointwise.h"
#include "ops/lib/normalization/channels.h"

namespace cardless {
namespace {

struct BatchNormBackwardElemt : OnFloats<8> {
  static constexpr auto kOp = "aten::batch_norm_backward_elemt";
  static auto Apply(auto grad, auto x, auto mean, auto invstd, auto gain,
                    auto sum, auto product, auto count) {
    return (grad - sum / count -
            (x - mean) * (invstd * invstd * product / count)) *
           (invstd * gain);
  }

  static Tensor Plan(Call call, Tensor grad, Tensor input, Tensor mean,
                     Tensor invstd, Tensor weight, Tensor sum, Tensor product,
                     Tensor counts) {
    const Channels channels(call, input);
    call.CheckShape("grad_out", grad, input.sizes());
    const Tensor count =
        Reduce<Summation<kFloats>>(call, call.Temporary(channels.type(), {1}),
                                   channels.type(), {call.Flatten(counts)});
    return Map<BatchNormBackwardElemt>(
        call,
        {grad, input, channels.Read(mean), channels.Read(invstd),
         Value(channels.Read(weight)).Or(1), channels.Read(sum),
         channels.Read(product), count},
        call.ResultLike(0, input.dtype(), input));
  }
};

}  // namespace

CARDLESS_EXPORT(BatchNormBackwardElemt);

}  // namespace cardless
