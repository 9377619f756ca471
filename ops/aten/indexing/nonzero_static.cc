#include <cstdint>

#include "core/plugin/export.h"
#include "core/plugin/invoke.h"
#include "ops/aten/indexing/coordinates.h"

namespace cardless {
namespace {

struct NonzeroStatic {
  static constexpr auto kOp = "aten::nonzero_static";
  static Tensor Plan(Call call, Tensor self, int64_t size, int64_t fill_value) {
    call.Check(size >= 0, "'size' must be an non-negative integer, but is ",
               size);
    const Tensor result = call.Result(0, kCardlessI64, {size, self.rank()});
    Invoke(call, "aten::fill_.Scalar", result, fill_value);
    return Nonzeros(call, self).Write(result);
  }
};

}  // namespace

CARDLESS_EXPORT(NonzeroStatic);

}  // namespace cardless
