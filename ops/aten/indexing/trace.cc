#include <algorithm>
#include <cstdint>

#include "core/plugin/reduction.h"

namespace cardless {
namespace {

struct MatrixTrace {
  static constexpr auto kOp = "aten::trace";
  static Tensor Plan(Call call, Tensor self) {
    call.CheckDtype(kNumbers, self.dtype());
    call.Check(self.rank() == 2, "expected a matrix, but got tensor with dim ",
               self.rank());
    const Dtype dtype = IsFloat(self.dtype()) ? self.dtype() : kCardlessI64;
    const Tensor result = call.Result(0, dtype, {});
    const int64_t length = std::min(self.size(0), self.size(1));
    Reduce<Summation<kNumbers>>(
        call, result.Unsqueeze(0), dtype,
        {self.Strided({length}, {self.stride(0) + self.stride(1)})});
    return result;
  }
};

}  // namespace

CARDLESS_EXPORT(MatrixTrace);

}  // namespace cardless
