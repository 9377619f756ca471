#include <array>
#include <optional>

#include "core/plugin/pointwise.h"
#include "core/plugin/reduction.h"
#include "ops/lib/common/list_length.h"
#include "ops/lib/normalization/channels.h"
#include "ops/lib/normalization/standardize_backward.h"

namespace cardless {
namespace {

struct GradientInEvaluation : OnFloats<3> {
  static auto Apply(auto grad, auto invstd, auto gain) {
    return grad * (invstd * gain);
  }
};

// The arguments that have the same name and type in both backward operators.
struct BatchNormBackwardArguments : NamedArguments {
  CARDLESS_ARGUMENT(Tensor, grad_out);
  CARDLESS_ARGUMENT(Tensor, input);
  CARDLESS_ARGUMENT(Tensor, running_mean);
  CARDLESS_ARGUMENT(Tensor, running_var);
  CARDLESS_ARGUMENT(Tensor, save_mean);
  CARDLESS_ARGUMENT(double, eps);
  CARDLESS_ARGUMENT(Shape, output_mask);
};

struct BatchNormBackward : OnFloats<7> {
  static constexpr auto kOp = "aten::native_batch_norm_backward";
  static auto Apply(auto grad, auto x, auto mean, auto invstd, auto gain,
                    auto sum, auto projection, auto share) {
    return (grad - sum * share - (x - mean) * (invstd * projection * share)) *
           (invstd * gain);
  }

  struct Arguments : BatchNormBackwardArguments {
    CARDLESS_ARGUMENT(Tensor, weight);
    CARDLESS_ARGUMENT(Tensor, save_invstd);
    CARDLESS_ARGUMENT(bool, train);
  };

  static std::array<Tensor, 3> Plan(Call call, const Arguments& in) {
    return Gradients(call, in, in.weight, in.save_invstd, in.train);
  }

  static std::array<Tensor, 3> Gradients(Call call,
                                         const BatchNormBackwardArguments& in,
                                         Tensor weight, Tensor save_invstd,
                                         bool training) {
    CheckLength(call, "output_mask", in.output_mask, 3);
    const Channels channels(call, in.input);
    const Dtype type = channels.type();
    call.CheckShape("grad_out", in.grad_out, in.input.sizes());
    call.Check(training ? in.save_mean && save_invstd
                        : in.running_mean && in.running_var,
               "the mean and the variance are missing");
    std::array<Tensor, 3> results;
    if (in.output_mask[0] != 0)
      results[0] = call.ResultLike(0, in.input.dtype(), in.input);
    const Tensor mean =
        channels.Read(training ? in.save_mean : in.running_mean);
    const Tensor invstd =
        training ? channels.Read(save_invstd)
                 : Map<OverDeviation>(
                       call, {1, channels.Read(in.running_var), in.eps});
    const Value gain = Value(channels.Read(weight)).Or(1);
    const Tensor sum = Reduce<Summation<kFloats>>(call, channels.Temporary(),
                                                  type, {in.grad_out});
    const Tensor projection =
        Reduce<Projection>(call, channels.Temporary(), type,
                           {in.grad_out, in.input, mean, invstd});

    if (results[0]) {
      const double share = 1.0 / static_cast<double>(channels.elements_each());
      training ? Map<BatchNormBackward>(call,
                                        {in.grad_out, in.input, mean, invstd,
                                         gain, sum, projection, share},
                                        results[0])
               : Map<GradientInEvaluation>(call, {in.grad_out, invstd, gain},
                                           results[0]);
    }
    for (const int i : {1, 2}) {
      if (in.output_mask[i] == 0) continue;
      results[i] = channels.Result(i, (weight ? weight : in.input).dtype());
      call.Copy(channels.Broadcast(results[i]), i == 1 ? projection : sum);
    }
    return results;
  }
};

struct BatchNormBackwardWithReserve {
  static constexpr auto kOp = "aten::batch_norm_backward";

  struct Arguments : BatchNormBackwardArguments {
    CARDLESS_ARGUMENT(std::optional<Tensor>, weight);
    // Despite its name, this holds the inverse standard deviation.
    CARDLESS_ARGUMENT(Tensor, save_var);
    CARDLESS_ARGUMENT(bool, update);
    // The forward operator leaves this empty, so it is not read.
    CARDLESS_ARGUMENT(Tensor, reserve);
  };

  static std::array<Tensor, 3> Plan(Call call, const Arguments& in) {
    return BatchNormBackward::Gradients(call, in, in.weight.value_or(Tensor()),
                                        in.save_var, in.update);
  }
};

}  // namespace

CARDLESS_EXPORT(BatchNormBackward, BatchNormBackwardWithReserve);

}  // namespace cardless
