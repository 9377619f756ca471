#include "core/plugin/pointwise.h"
#include "ops/lib/math/base_two.h"

namespace cardless {
namespace {

struct Log2Op : Pointwise<1, Promote::kFloat> {
  static constexpr auto kOp = "aten::log2";
  static auto Apply(auto x) { return Log2(x); }
};

}  // namespace

CARDLESS_EXPORT(Log2Op);

}  // namespace cardless
