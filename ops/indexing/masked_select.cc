#include <cstdint>

#include "core/plugin/kernel.h"
#include "core/plugin/reduction.h"

namespace cardless {
namespace {

struct MaskedSelect {
  static constexpr auto kOp = "aten::masked_select";
  static Tensor Plan(Call call, Tensor self, Tensor mask) {
    call.Check(mask.dtype() == kCardlessBool,
               "expected BoolTensor for mask, but got ", mask.dtype());
    const Shape shape = BroadcastShape(self, mask);
    const Tensor values = call.Flatten(self.Expand(shape));
    const Tensor chosen = call.Flatten(mask.Expand(shape));
    const Tensor count = Reduce<Summation<1 << kCardlessI64>>(
        call, call.Temporary(kCardlessI64, {1}), kCardlessI64, {chosen});
    const Tensor result =
        call.Result(0, self.dtype(), {call.ReadCount(count, chosen.numel())});

    call.Dispatch<kAnyDtype>(self.dtype(), [&]<typename T>() {
      const auto kernel = [](Run, View<const T> values, View<const bool> chosen,
                             View<T> result) {
        // Bounded on both sides, in case another stream changes the mask.
        for (int64_t i = 0, kept = 0;
             i < values.size(0) && kept < result.size(0); ++i) {
          if (chosen.data()[i]) result.data()[kept++] = values.data()[i];
        }
      };
      Launch(call, kernel, Reads(values), Reads(chosen), Writes(result));
    });
    return result;
  }
};

}  // namespace

CARDLESS_EXPORT(MaskedSelect);

}  // namespace cardless
