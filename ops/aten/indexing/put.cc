#include "core/plugin/export.h"
#include "core/plugin/invoke.h"
#include "ops/lib/indexing/operands.h"

namespace cardless {
namespace {

struct Put {
  static constexpr auto kOp = "aten::put_";
  static Tensor Plan(Call call, Tensor self, Tensor index, Tensor source,
                     bool accumulate) {
    CheckIndexDtype(call, index, kAnyIndex);
    call.CheckApart(/*first=*/1);
    call.CheckSameDtype(self, source);
    if (source.numel() != index.numel()) {
      call.Fail(kCardlessIndexError,
                "Expected source and index to have the same number of "
                "elements, but got ",
                source.numel(), " and ", index.numel());
    }
    const Tensor table = call.Flatten(self);
    const TensorList indices(call, 1);
    indices.Set(0, call.Flatten(index));
    Invoke(call, "aten::_index_put_impl_", table, indices,
           call.Flatten(Uploaded(call, source)), accumulate);
    if (self.is_contiguous()) return self;
    return table.Strided(self.sizes(), self.sizes().ContiguousStrides());
  }
};

}  // namespace

CARDLESS_EXPORT(Put);

}  // namespace cardless
