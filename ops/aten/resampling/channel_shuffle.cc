#include <cstdint>

#include "ops/lib/resampling/images.h"

namespace cardless {
namespace {

struct ChannelShuffle {
  static constexpr auto kOp = "aten::channel_shuffle";
  static Tensor Plan(Call call, Tensor self, int64_t groups) {
    call.Check(self.rank() > 2,
               "channel_shuffle expects input with > 2 dims, but got input "
               "with sizes ",
               self.sizes());
    call.Check(
        groups > 0,
        "Number of groups to divide channels in must be positive, but got ",
        groups);
    call.Check(self.size(1) % groups == 0,
               "Number of channels must be divisible by groups, but got ",
               self.size(1), " channels and ", groups, " groups");
    const Tensor result = Images(call, self.rank() - 2, self)
                              .Result(0, self.dtype(), self.sizes());
    if (result.numel() == 0) return result;
    Shape order = {0, 2, 1};
    for (int dim = 3; dim <= self.rank(); ++dim) order.push_back(dim);
    call.Copy(result.Split(1, self.size(1) / groups),
              self.Split(1, groups).Arrange(order));
    return result;
  }
};

}  // namespace

CARDLESS_EXPORT(ChannelShuffle);

}  // namespace cardless
