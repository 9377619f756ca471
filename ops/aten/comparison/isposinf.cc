#include "ops/aten/comparison/predicate.h"

namespace cardless {
namespace {

struct Isposinf : Predicate<Isposinf> {
  static constexpr auto kOp = "aten::isposinf";
  template <typename V>
  static auto Apply(V x) {
    return V::kIsFloat ? x == Highest<V>() : 0;
  }
};

}  // namespace

CARDLESS_EXPORT(Isposinf);

}  // namespace cardless
