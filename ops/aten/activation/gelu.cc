#include "ops/lib/activation/gelu.h"

namespace cardless {
namespace {

struct Gelu {
  static constexpr auto kOp = "aten::gelu";
  static Tensor Plan(Call call, Tensor self, Text approximate) {
    return MapGelu<GeluOf>(call, IsTanh(call, approximate), {self},
                           call.Destination());
  }
};

}  // namespace

CARDLESS_EXPORT(Gelu);

}  // namespace cardless
