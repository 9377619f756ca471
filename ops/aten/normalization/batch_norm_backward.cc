#include <array>
#include <optional>

#include "core/plugin/pointwise.h"
#include "core/plugin/reduction.h"
#include "ops/aten/normalization/standardize_backward.h"
#include "ops/lib/common/list_length.h"
#include "ops/lib/normalization/channels.h"

namespace cardless {
namespace {

struct GradientInEvaluation : OnFloats<3> {
  static auto Apply(auto grad, auto invstd, auto gain) {
    return grad * (invstd * gain);
  }
};

struct BatchNormBackward : OnFloats<7> {
  static constexpr auto kOp = "aten::native_batch_norm_backward";
  static auto Apply(auto grad, auto x, auto mean, auto invstd, auto gain,
                    auto sum, auto projection, auto share) {
    return (grad - sum * share - (x - mean) * (invstd * projection * share)) *
           (invstd * gain);
  }

  static std::array<Tensor, 3> Plan(Call call, Tensor grad, Tensor input,
                                    Tensor weight, Tensor running_mean,
                                    Tensor running_var, Tensor saved_mean,
                                    Tensor saved_invstd, bool training,
                                    double eps, const Shape& wanted) {
    CheckLength(call, "output_mask", wanted, 3);
    const Channels channels(call, input);
    const Dtype type = channels.type();
    call.CheckShape("grad_out", grad, input.sizes());
    call.Check(
        training ? saved_mean && saved_invstd : running_mean && running_var,
        "the mean and the variance are missing");
    std::array<Tensor, 3> results;
    if (wanted[0] != 0) results[0] = call.ResultLike(0, input.dtype(), input);
    const Tensor mean = channels.Read(training ? saved_mean : running_mean);
    const Tensor invstd =
        training
            ? channels.Read(saved_invstd)
            : Map<OverDeviation>(call, {1, channels.Read(running_var), eps});
    const Value gain = Value(channels.Read(weight)).Or(1);
    const Tensor sum =
        Reduce<Summation<kFloats>>(call, channels.Temporary(), type, {grad});
    const Tensor projection = Reduce<Projection>(
        call, channels.Temporary(), type, {grad, input, mean, invstd});

    if (results[0]) {
      const double share = 1.0 / static_cast<double>(channels.elements_each());
      training
          ? Map<BatchNormBackward>(
                call, {grad, input, mean, invstd, gain, sum, projection, share},
                results[0])
          : Map<GradientInEvaluation>(call, {grad, invstd, gain}, results[0]);
    }
    for (const int i : {1, 2}) {
      if (wanted[i] == 0) continue;
      results[i] = channels.Result(i, (weight ? weight : input).dtype());
      call.Copy(channels.Broadcast(results[i]), i == 1 ? projection : sum);
    }
    return results;
  }
};

struct BatchNormBackwardWithReserve {
  static constexpr auto kOp = "aten::batch_norm_backward";
  static std::array<Tensor, 3> Plan(Call call, Tensor grad, Tensor input,
                                    std::optional<Tensor> weight,
                                    Tensor running_mean, Tensor running_var,
                                    Tensor saved_mean, Tensor saved_invstd,
                                    bool training, double eps,
                                    const Shape& wanted,
                                    Tensor /*reserve, which is empty*/) {
    return BatchNormBackward::Plan(call, grad, input, weight.value_or(Tensor()),
                                   running_mean, running_var, saved_mean,
                                   saved_invstd, training, eps, wanted);
  }
};

}  // namespace

CARDLESS_EXPORT(BatchNormBackward, BatchNormBackwardWithReserve);

}  // namespace cardless
