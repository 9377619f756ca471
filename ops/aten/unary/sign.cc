#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct Signum : Pointwise<1, Promote::kExact> {
  static constexpr auto kOp = "aten::sign aten::sgn";
  static auto Apply(auto x) { return Sign(x); }
};

}  // namespace

CARDLESS_EXPORT(Signum);

}  // namespace cardless
