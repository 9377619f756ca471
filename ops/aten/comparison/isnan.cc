#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct Isnan : Pointwise<1, Promote::kCompare> {
  static constexpr auto kOp = "aten::isnan";
  static auto Apply(auto x) { return x != x; }
};

}  // namespace

CARDLESS_EXPORT(Isnan);

}  // namespace cardless
