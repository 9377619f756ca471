#include "core/plugin/pointwise.h"
#include "ops/lib/math/error_function.h"

namespace cardless {
namespace {

struct ErfcOp : Pointwise<1, Promote::kFloat> {
  static constexpr auto kOp = "aten::erfc";
  static auto Apply(auto x) { return Erfc(x); }
};

}  // namespace

CARDLESS_EXPORT(ErfcOp);

}  // namespace cardless
