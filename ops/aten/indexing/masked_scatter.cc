#include <cstdint>

#include "core/plugin/kernel.h"
#include "ops/lib/common/words.h"
#include "ops/lib/indexing/operands.h"

namespace cardless {
namespace {

struct MaskedScatter {
  static constexpr auto kOp = "aten::masked_scatter_";
  static constexpr bool kOnlyMoves = true;
  static Tensor Plan(Call call, Tensor self, Tensor mask, Tensor source) {
    call.CheckApart(/*first=*/1);
    call.CheckSameDtype(self, source);
    call.Check(mask.dtype() == kCardlessBool,
               "masked_scatter_ only supports boolean masks, but got ",
               mask.dtype());
    const Tensor chosen =
        call.Flatten(Uploaded(call, mask).Expand(self.sizes()));
    const Tensor values = call.Flatten(Uploaded(call, source));
    const Tensor target = call.Flatten(self);
    VisitWord(self.dtype(), [&]<typename Word>() {
      const auto kernel = [](Run run, View<const bool> chosen,
                             View<const Word> values, View<Word> target) {
        const int64_t length = target.size(0);
        const int64_t available = values.size(0);
        for (int64_t i = 0, used = 0; i < length; ++i) {
          if (!chosen.data()[i]) continue;
          if (used == available) {
            return run.Fail(kCardlessRuntimeError,
                            "Number of elements of source (", available,
                            ") < number of ones in mask");
          }
          target.data()[i] = values.data()[used++];
        }
      };
      Launch(call, kernel, Reads(chosen), Reads(values), Updates(target));
    });
    if (self.is_contiguous()) return self;
    return target.Strided(self.sizes(), self.sizes().ContiguousStrides());
  }
};

}  // namespace

CARDLESS_EXPORT(MaskedScatter);

}  // namespace cardless
