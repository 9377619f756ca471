#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct Rsqrt : Pointwise<1, Promote::kFloat> {
  static constexpr auto kOp = "aten::rsqrt";
  static auto Apply(auto x) { return 1 / Sqrt(x); }
};

}  // namespace

CARDLESS_EXPORT(Rsqrt);

}  // namespace cardless
