#include <cstdint>

#include "core/plugin/kernel.h"
#include "ops/lib/common/promotion.h"
#include "ops/lib/indexing/operands.h"
#include "ops/lib/sorting/entries.h"

namespace cardless {
namespace {

void MarkMembers(Run run, bool invert, View<const void> elements,
                 View<const void> members, View<bool> result) {
  const Entries sorted(run, members.size(0));
  // NaNs sort last and equal nothing, so they are left out of the search.
  const int64_t numbers = sorted.size() - sorted.Load<kNumbers>(members, 0);
  sorted.Sort();
  run.ForRanges(elements.size(0), 8, [&](int64_t begin, int64_t end) {
    VisitDtype<kNumbers>(elements.dtype(), [&]<typename T>() {
      for (int64_t i = begin; i < end; ++i) {
        const int64_t key = KeyOf(static_cast<const T*>(elements.data())[i]);
        const int64_t place = sorted.LowerBound(key);
        result.data()[i] =
            (place < numbers && sorted[place].key == key) != invert;
      }
    });
  });
}

Tensor InputTensor(Call call, Value value) {
  call.Check(value.dtype() != kCardlessBool,
             "Unsupported input type encountered for isin(): Bool");
  const Tensor tensor = call.TensorOf(value);
  return tensor ? Uploaded(call, tensor) : AsTensor(call, value);
}

struct Isin {
  static constexpr auto kOp =
      "aten::isin.Tensor_Tensor aten::isin.Tensor_Scalar "
      "aten::isin.Scalar_Tensor";
  // `assume_unique` is only a hint, and would not make this algorithm faster.
  static Tensor Plan(Call call, Value elements_value, Value members_value,
                     bool /*assume_unique*/, bool invert) {
    const Tensor elements = InputTensor(call, elements_value);
    const Tensor members = InputTensor(call, members_value);
    const Dtype dtype = PromotedDtype(elements, members);
    const Tensor result = call.Result(0, kCardlessBool, elements.sizes());
    Launch(
        call,
        [invert](Run run, auto... views) {
          MarkMembers(run, invert, views...);
        },
        Reads(call.Flatten(call.Cast(elements, dtype))),
        Reads(call.Flatten(call.Cast(members, dtype))), Writes(result));
    return result;
  }
};

}  // namespace

CARDLESS_EXPORT(Isin);

}  // namespace cardless
