#include <array>

#include "core/plugin/pointwise.h"
#include "core/plugin/reduction.h"
#include "ops/normalization/channels.h"

namespace cardless {
namespace {

struct Variance : Average {
  static auto Lift(auto x, auto mean) { return (x - mean) * (x - mean); }
};

struct MovingAverage : Pointwise<2, Promote::kCommon, kFloats> {
  static auto Apply(auto running, auto value, auto kept, auto weight) {
    return Fma(running, kept, value * weight);
  }
};

struct BatchNorm : Pointwise<4, Promote::kCommon, kFloats> {
  static constexpr auto kOp =
      "aten::native_batch_norm aten::_native_batch_norm_legit";
  static auto Apply(auto x, auto mean, auto scale, auto bias) {
    return Fma(x - mean, scale, bias);
  }

  static std::array<Tensor, 3> Plan(Call call, Tensor input, Tensor weight,
                                    Tensor bias, Tensor running_mean,
                                    Tensor running_var, bool training,
                                    double momentum, double eps) {
    const Channels channels(call, input);
    const Dtype type = channels.type();
    const Value gain = Value(channels.Read(weight)).Or(1);
    const Value shift = Value(channels.Read(bias)).Or(0);
    const Shape saved = {training ? input.size(1) : 0};
    const Tensor saved_mean = call.Result(1, type, saved);
    const Tensor saved_invstd = call.Result(2, type, saved);

    Tensor mean;
    Tensor variance;
    if (training) {
      const auto count = static_cast<double>(channels.elements_each());
      call.Check(count > 0,
                 "input tensor must have at least one element, but got shape ",
                 input.sizes());
      mean = Reduce<Average>(call, channels.Broadcast(saved_mean), type,
                             {input}, count);
      variance = Reduce<Variance>(call, channels.Temporary(), type,
                                  {input, mean}, count);
      Map<OverDeviation>(call, {1, variance, eps},
                         channels.Broadcast(saved_invstd));
      const auto update = [&](Tensor running, Tensor value, double factor) {
        if (!running) return;
        Map<MovingAverage>(
            call, {running, value, 1 - momentum, momentum * factor}, running);
      };
      update(channels.Broadcast(running_mean), mean, 1);
      update(channels.Broadcast(running_var), variance, count / (count - 1));
    } else {
      call.Check(
          running_mean && running_var,
          "running_mean and running_var must be defined in evaluation mode");
      mean = channels.Read(running_mean);
      variance = channels.Read(running_var);
    }

    const Tensor scale = Map<OverDeviation>(call, {gain, variance, eps});
    return {Map<BatchNorm>(call, {input, mean, scale, shift},
                           call.ResultLike(0, input.dtype(), input)),
            saved_mean, saved_invstd};
  }
};

}  // namespace

CARDLESS_EXPORT(BatchNorm);

}  // namespace cardless
