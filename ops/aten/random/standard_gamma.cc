#include "core/plugin/kernel.h"
#include "ops/aten/random/gamma.h"

namespace cardless {
namespace {

struct StandardGamma {
  static constexpr auto kOp = "aten::_standard_gamma";
  static Tensor Plan(Call call, Tensor self, Value /*generator*/) {
    return DrawGamma(call, call.Result(0, self.dtype(), self.sizes()), self);
  }
};

}  // namespace

CARDLESS_EXPORT(StandardGamma);

}  // namespace cardless
