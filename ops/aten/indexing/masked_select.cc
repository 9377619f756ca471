#include <cstdint>

#include "core/plugin/kernel.h"
#include "core/plugin/reduction.h"
#include "ops/lib/common/words.h"

namespace cardless {
namespace {

struct MaskedSelect {
  static constexpr auto kOp = "aten::masked_select";
  static constexpr bool kOnlyMoves = true;
  static Tensor Plan(Call call, Tensor self, Tensor mask) {
    call.Check(mask.dtype() == kCardlessBool,
               "expected BoolTensor for mask, but got ", mask.dtype());
    call.CheckApart();
    const Shape shape = BroadcastShape(self, mask);
    const Tensor values = call.Flatten(self.Expand(shape));
    const Tensor chosen = call.Flatten(mask.Expand(shape));
    const Tensor count = Reduce<Summation<1 << kCardlessI64>>(
        call, call.Temporary(kCardlessI64, {1}), kCardlessI64, {chosen});
    const Tensor result =
        call.Result(0, self.dtype(), {call.ReadCount(count, chosen.numel())});

    VisitWord(self.dtype(), [&]<typename T>() {
      const auto kernel = [](Run, View<const T> values, View<const bool> chosen,
                             View<T> result) {
        const T* from = values.data();
        const bool* keeps = chosen.data();
        T* to = result.data();
        // The loop checks both lengths, because another stream could have
        // changed the mask since it was counted.
        const int64_t length = values.size(0);
        const int64_t room = result.size(0);
        for (int64_t i = 0, kept = 0; i < length && kept < room; ++i) {
          to[kept] = from[i];
          kept += keeps[i];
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
