#include <array>

#include "ops/lib/normalization/channels.h"

namespace cardless {
namespace {

struct BatchNorm : OnFloats<4> {
  static constexpr auto kOp =
      "aten::native_batch_norm aten::_native_batch_norm_legit";
  static auto Apply(auto x, auto mean, auto scale, auto bias) {
    return Fma(x - mean, scale, bias);
  }

  struct Arguments : NamedArguments {
    CARDLESS_ARGUMENT(Tensor, input);
    CARDLESS_ARGUMENT(Tensor, weight);
    CARDLESS_ARGUMENT(Tensor, bias);
    CARDLESS_ARGUMENT(Tensor, running_mean);
    CARDLESS_ARGUMENT(Tensor, running_var);
    CARDLESS_ARGUMENT(bool, training);
    CARDLESS_ARGUMENT(double, momentum);
    CARDLESS_ARGUMENT(double, eps);
  };

  static std::array<Tensor, 3> Plan(Call call, const Arguments& in) {
    return Normalize(call, in.input, in.weight, in.bias, in.running_mean,
                     in.running_var, in.training, in.momentum, in.eps);
  }

  static std::array<Tensor, 3> Normalize(Call call, Tensor input, Tensor weight,
                                         Tensor bias, Tensor running_mean,
                                         Tensor running_var, bool training,
                                         double momentum, double eps) {
    const Channels channels(call, input);
    const Value gain = Value(channels.Read(weight)).Or(1);
    const Value shift = Value(channels.Read(bias)).Or(0);
    ParameterDtype(call, input, weight, bias, running_mean, running_var);
    // Unlike the CPU, the card keeps the statistics in fp32, unless the caller
    // gives tensors for them.
    const Dtype saved =
        call.Destination(1) ? call.Destination(1).dtype() : channels.type();
    const Shape sizes = {training ? input.size(1) : 0};
    const auto allocate = [&] {
      return call.ResultLike(0, input.dtype(), input);
    };
    // In training the output is allocated first, so that nothing has been
    // queued if memory runs out. In evaluation it is allocated last. Otherwise
    // `scale` could reuse memory that a preceding convolution reads, which
    // would prevent the two from being fused.
    const Tensor output = training ? allocate() : Tensor();
    const Tensor saved_mean = call.Result(1, saved, sizes);
    const Tensor saved_invstd = call.Result(2, saved, sizes);
    call.Check(
        training || (running_mean && running_var),
        "running_mean and running_var must be defined in evaluation mode");
    const auto [mean, variance] = training
                                      ? channels.Statistics()
                                      : std::array{channels.Read(running_mean),
                                                   channels.Read(running_var)};
    if (training) {
      call.Copy(channels.Broadcast(saved_mean), mean);
      Map<OverDeviation>(call, {1, variance, eps},
                         channels.Broadcast(saved_invstd));
      channels.Track(running_mean, running_var, mean, variance, momentum);
    }
    const Tensor scale = Map<OverDeviation>(call, {gain, variance, eps});
    return {Map<BatchNorm>(call, {input, mean, scale, shift},
                           training ? output : allocate()),
            saved_mean, saved_invstd};
  }
};

struct BatchNormUntracked {
  static constexpr auto kOp = "aten::_native_batch_norm_legit.no_stats";
  static std::array<Tensor, 3> Plan(Call call, Tensor input, Tensor weight,
                                    Tensor bias, bool training, double momentum,
                                    double eps) {
    return BatchNorm::Normalize(call, input, weight, bias, {}, {}, training,
                                momentum, eps);
  }
};

struct BatchNormWithUpdate {
  static constexpr auto kOp = "aten::_batch_norm_with_update";
  static std::array<Tensor, 4> Plan(Call call, Tensor input, Tensor weight,
                                    Tensor bias, Tensor running_mean,
                                    Tensor running_var, double momentum,
                                    double eps) {
    const auto [output, mean, invstd] =
        BatchNorm::Normalize(call, input, weight, bias, running_mean,
                             running_var, true, momentum, eps);
    return {output, mean, invstd, call.Result(3, kCardlessU8, {0})};
  }
};

struct BatchNormUpdateStats {
  static constexpr auto kOp = "aten::batch_norm_update_stats";
  static constexpr auto kWrites = "running_mean running_var";
  static std::array<Tensor, 2> Plan(Call call, Tensor input,
                                    Tensor running_mean, Tensor running_var,
                                    double momentum) {
    const Channels channels(call, input);
    const Dtype dtype = ParameterDtype(call, input, running_mean, running_var);
    const auto [mean, variance] = channels.Statistics();
    channels.Track(running_mean, running_var, mean, variance, momentum);
    return {call.Cast(mean.Arrange({1}), dtype),
            call.Cast(variance.Arrange({1}), dtype)};
  }
};

}  // namespace

CARDLESS_EXPORT(BatchNorm, BatchNormUntracked, BatchNormWithUpdate,
                BatchNormUpdateStats);

}  // namespace cardless
