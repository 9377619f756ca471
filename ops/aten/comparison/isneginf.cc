#include "ops/aten/comparison/predicate.h"

namespace cardless {
namespace {

struct Isneginf : Predicate<Isneginf> {
  static constexpr auto kOp = "aten::isneginf";
  template <typename V>
  static auto Apply(V x) {
    return V::kIsFloat ? x == Lowest<V>() : 0;
  }
};

}  // namespace

CARDLESS_EXPORT(Isneginf);

}  // namespace cardless
