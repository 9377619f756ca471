#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct Sin : Pointwise<1, Promote::kFloat> {
  static constexpr auto kOp = "aten::sin";
  static auto Apply(auto x) { return Library<kCardlessSin>(x); }
};

}  // namespace

CARDLESS_EXPORT(Sin);

}  // namespace cardless
