#include <array>

#include "ops/lib/normalization/channels.h"

namespace cardless {
namespace {

struct CentredProduct : Summation<kFloats> {
  static auto Lift(auto grad, auto x, auto mean) { return grad * (x - mean); }
};

struct BatchNormBackwardReduce : OnFloats<2> {
  static constexpr auto kOp = "aten::batch_norm_backward_reduce";
  static auto Apply(auto product, auto invstd) { return product * invstd; }

  struct Arguments : NamedArguments {
    CARDLESS_ARGUMENT(Tensor, grad_out);
    CARDLESS_ARGUMENT(Tensor, input);
    CARDLESS_ARGUMENT(Tensor, mean);
    CARDLESS_ARGUMENT(Tensor, invstd);
    CARDLESS_ARGUMENT(Tensor, weight);
    CARDLESS_ARGUMENT(bool, input_g);
    CARDLESS_ARGUMENT(bool, weight_g);
    CARDLESS_ARGUMENT(bool, bias_g);
  };

  static std::array<Tensor, 4> Plan(Call call, const Arguments& in) {
    const Channels channels(call, in.input);
    call.CheckShape("grad_out", in.grad_out, in.input.sizes());
    const Dtype type = channels.type();
    const Dtype dtype = in.weight ? in.weight.dtype() : type;
    const Tensor sum = Reduce<Summation<kFloats>>(call, channels.Temporary(),
                                                  type, {in.grad_out})
                           .Arrange({1});
    const Tensor product =
        Reduce<CentredProduct>(call, channels.Temporary(), type,
                               {in.grad_out, in.input, channels.Read(in.mean)})
            .Arrange({1});
    return {in.input_g ? sum : Tensor(), in.input_g ? product : Tensor(),
            in.weight_g
                ? Map<BatchNormBackwardReduce>(call, {product, in.invstd},
                                               channels.Result(2, dtype))
                : Tensor(),
            in.bias_g ? call.Copy(channels.Result(3, dtype), sum) : Tensor()};
  }
};

}  // namespace

CARDLESS_EXPORT(BatchNormBackwardReduce);

}  // namespace cardless
