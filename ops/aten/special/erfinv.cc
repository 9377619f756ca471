#include "core/plugin/pointwise.h"
#include "ops/lib/math/error_function.h"

namespace cardless {
namespace {

struct ErfinvOp : Pointwise<1, Promote::kFloat> {
  static constexpr auto kOp = "aten::erfinv";
  static auto Apply(auto x) { return Erfinv(x); }
};

}  // namespace

CARDLESS_EXPORT(ErfinvOp);

}  // namespace cardless
