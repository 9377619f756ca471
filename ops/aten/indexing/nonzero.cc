#include <cstdint>

#include "core/plugin/export.h"
#include "ops/aten/indexing/coordinates.h"

namespace cardless {
namespace {

struct Nonzero {
  static constexpr auto kOp = "aten::nonzero";
  static Tensor Plan(Call call, Tensor self) {
    const Nonzeros nonzeros(call, self);
    const int64_t count = nonzeros.ReadCount();
    // A newly allocated result is column-major, as on the CPU.
    const Shape strides = call.Destination() ? Shape() : Shape{1, count};
    return nonzeros.Write(
        call.Result(0, kCardlessI64, {count, self.rank()}, strides));
  }
};

}  // namespace

CARDLESS_EXPORT(Nonzero);

}  // namespace cardless
