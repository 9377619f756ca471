#include <cstdint>

#include "core/plugin/invoke.h"
#include "core/plugin/kernel.h"
#include "ops/lib/common/refusals.h"

namespace cardless {
namespace {

// Despite its name, `num_classes` is the position of the new axis, and `depth`
// is the number of classes. A label outside [0, depth) gives a row of
// `off_value`. A `depth` of -1 means just enough classes for the labels.
struct VendorOneHot {
  static constexpr auto kOp = "npu::npu_one_hot";
  static constexpr auto kSignature =
      "(Tensor self, int num_classes=-1, int depth=1, Scalar on_value=1, "
      "Scalar off_value=0) -> Tensor";
  static constexpr auto kSizes = "[*self.shape, depth]";
  static Tensor Plan(Call call, Tensor self, int64_t axis, int64_t depth,
                     double on, double off) {
    AcceptRange(call, "num_classes", axis, -1, self.rank());
    NotImplementedIf(call, axis != -1 && axis != self.rank(),
                     "a `num_classes`, which is an axis, other than the last");
    AcceptRange(call, "depth", depth, -1);
    if (depth == -1) {
      call.Check(self.numel() > 0,
                 "a `depth` of -1 cannot be inferred from an empty `self`");
      const Tensor greatest =
          Invoke(call, "aten::max", call.Cast(self, kCardlessI64));
      depth = 1 + call.ReadCount(Invoke(call, "aten::clamp_min", greatest, 0),
                                 INT32_MAX);
    }
    const Tensor result =
        call.Result(0, kCardlessF32, self.sizes() + Shape{depth});
    if (depth == 0) return result;
    Launch(
        call,
        [=](Run run, View<float> result, View<const int32_t> labels) {
          run.ForEach(labels.numel(), depth, [&](int64_t i) {
            const int64_t label = labels.data()[i];
            float* row = result.data() + i * depth;
            for (int64_t j = 0; j < depth; ++j)
              row[j] = static_cast<float>(j == label ? on : off);
          });
        },
        Writes(result), Reads(call.Flatten(call.Cast(self, kCardlessI32))));
    return result;
  }
};

}  // namespace

CARDLESS_EXPORT(VendorOneHot);

}  // namespace cardless
