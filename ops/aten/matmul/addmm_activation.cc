#include "core/plugin/invoke.h"

namespace cardless {
namespace {

struct AddmmActivation {
  static constexpr auto kOp = "aten::_addmm_activation";
  static Tensor Plan(Call call, Tensor self, Tensor a, Tensor b, Value beta,
                     Value alpha, bool use_gelu) {
    return Invoke(call, use_gelu ? "aten::gelu_" : "aten::relu_",
                  Invoke(call, "aten::addmm", self, a, b, beta, alpha));
  }
};

}  // namespace

CARDLESS_EXPORT(AddmmActivation);

}  // namespace cardless
