#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct Addcdiv : OnFloats<3> {
  static constexpr auto kOp = "aten::addcdiv";
  static auto Apply(auto self, auto a, auto b, auto value) {
    return self + value * a / b;
  }

  static Tensor Plan(Call call, Tensor self, Tensor a, Tensor b, Value value) {
    call.Check(IsFloat(a.dtype()) || IsFloat(b.dtype()),
               "Integer division with addcdiv is not supported");
    return Map<Addcdiv>(call, {self, a, b, value}, call.Destination());
  }
};

}  // namespace

CARDLESS_EXPORT(Addcdiv);

}  // namespace cardless
