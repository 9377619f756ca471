#include "ops/aten/comparison/predicate.h"

namespace cardless {
namespace {

struct Signbit : Predicate<Signbit> {
  static constexpr auto kOp = "aten::signbit";
  template <typename V>
  static auto Apply(V x) {
    return x.ToBits() < 0;
  }
};

}  // namespace

CARDLESS_EXPORT(Signbit);

}  // namespace cardless
