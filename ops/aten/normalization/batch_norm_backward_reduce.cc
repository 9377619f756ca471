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

  static std::array<Tensor, 4> Plan(Call call, Tensor grad, Tensor input,
                                    Tensor mean, Tensor invstd, Tensor weight,
                                    bool for_input, bool for_weight,
                                    bool for_bias) {
    const Channels channels(call, input);
    call.CheckShape("grad_out", grad, input.sizes());
    const Dtype type = channels.type();
    const Dtype dtype = weight ? weight.dtype() : type;
    const Tensor sum =
        Reduce<Summation<kFloats>>(call, channels.Temporary(), type, {grad})
            .Arrange({1});
    const Tensor product =
        Reduce<CentredProduct>(call, channels.Temporary(), type,
                               {grad, input, channels.Read(mean)})
            .Arrange({1});
    return {for_input ? sum : Tensor(), for_input ? product : Tensor(),
            for_weight ? Map<BatchNormBackwardReduce>(call, {product, invstd},
                                                      channels.Result(2, dtype))
                       : Tensor(),
            for_bias ? call.Copy(channels.Result(3, dtype), sum) : Tensor()};
  }
};

}  // namespace

CARDLESS_EXPORT(BatchNormBackwardReduce);

}  // namespace cardless
