#include <algorithm>
#include <cstdint>
#include <functional>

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
      const auto kernel = [](Run run, View<const uint8_t> chosen,
                             View<const Word> values, View<Word> target) {
        const int64_t length = target.size(0);
        const int64_t available = values.size(0);
        const uint8_t* const flags = chosen.data();
        const Word* const from = values.data();
        Word* const to = target.data();
        // A random mask would make a branch unpredictable, so every element is
        // stored, with its old bits if it is not chosen.
        int64_t i = 0;
        for (int64_t used = 0; i < length && used < available; ++i) {
          const int64_t is_chosen = flags[i] != 0;
          to[i] ^= (to[i] ^ from[used]) & static_cast<Word>(-is_chosen);
          used += is_chosen;
        }
        if (std::any_of(flags + i, flags + length, std::identity())) {
          run.Fail(kCardlessRuntimeError, "Number of elements of source (",
                   available, ") < number of ones in mask");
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
