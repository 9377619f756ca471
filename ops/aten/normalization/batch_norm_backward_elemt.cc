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

  struct Arguments : NamedArguments {
    CARDLESS_ARGUMENT(Tensor, grad_out);
    CARDLESS_ARGUMENT(Tensor, input);
    CARDLESS_ARGUMENT(Tensor, mean);
    CARDLESS_ARGUMENT(Tensor, invstd);
    CARDLESS_ARGUMENT(Tensor, weight);
    CARDLESS_ARGUMENT(Tensor, sum_dy);
    CARDLESS_ARGUMENT(Tensor, sum_dy_xmu);
    CARDLESS_ARGUMENT(Tensor, count);
  };

  static Tensor Plan(Call call, const Arguments& in) {
    const Channels channels(call, in.input);
    call.CheckShape("grad_out", in.grad_out, in.input.sizes());
    const Tensor count =
        Reduce<Summation<kFloats>>(call, call.Temporary(channels.type(), {1}),
                                   channels.type(), {call.Flatten(in.count)});
    return Map<BatchNormBackwardElemt>(
        call,
        {in.grad_out, in.input, channels.Read(in.mean),
         channels.Read(in.invstd), Value(channels.Read(in.weight)).Or(1),
         channels.Read(in.sum_dy), channels.Read(in.sum_dy_xmu), count},
        call.ResultLike(0, in.input.dtype(), in.input));
  }
};

}  // namespace

CARDLESS_EXPORT(BatchNormBackwardElemt);

}  // namespace cardless
