#include <array>

#include "ops/lib/normalization/channels.h"

namespace cardless {
namespace {

// Returns the sum and the sum of squares of each channel. `eps` has no effect,
// as on the card.
struct BatchNormReduce {
  static constexpr auto kOp = "npu::batch_norm_reduce";
  static constexpr auto kSignature =
      "(Tensor input, float eps) -> (Tensor, Tensor)";
  static constexpr auto kSizes = "[input.size(1)]";

  static std::array<Tensor, 2> Plan(Call call, Tensor input, double /*eps*/) {
    const Channels channels(call, input);
    return {Reduce<Summation<kFloats>>(call, channels.Temporary(),
                                       channels.type(), {input})
                .Arrange({1}),
            Reduce<InnerProduct<kFloats>>(call, channels.Temporary(),
                                          channels.type(), {input, input})
                .Arrange({1})};
  }
};

}  // namespace

CARDLESS_EXPORT(BatchNormReduce);

}  // namespace cardless
