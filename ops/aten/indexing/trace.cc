#include "core/plugin/export.h"
#include "core/plugin/invoke.h"

namespace cardless {
namespace {

struct MatrixTrace {
  static constexpr auto kOp = "aten::trace";
  static Tensor Plan(Call call, Tensor self) {
    call.CheckDtype(kNumbers, self.dtype());
    call.Check(self.rank() == 2, "expected a matrix, but got tensor with dim ",
               self.rank());
    return Invoke(call, "aten::sum", Invoke(call, "aten::diagonal", self));
  }
};

}  // namespace

CARDLESS_EXPORT(MatrixTrace);

}  // namespace cardless
