#include "core/plugin/pointwise.h"
#include "ops/aten/arithmetic/complex_product.h"

namespace cardless {
namespace {

struct Mul : Pointwise<2> {
  static constexpr auto kOp = "aten::mul.Tensor";
  static constexpr DtypeSet kStorageDtypes =
      1 << kCardlessC64 | 1 << kCardlessC128;
  static auto Apply(auto a, auto b) { return a * b; }

  static Tensor Plan(Call call, Value self, Value other) {
    if (IsComplex(self) || IsComplex(other))
      return ComplexProduct(call, self, other);
    return Map<Mul>(call, {self, other}, call.Destination());
  }
};

}  // namespace

CARDLESS_EXPORT(Mul);

}  // namespace cardless
