#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct Tan : Pointwise<1, Promote::kFloat> {
  static constexpr auto kOp = "aten::tan";
  static auto Apply(auto x) { return Library<kCardlessTan>(x); }
};

}  // namespace

CARDLESS_EXPORT(Tan);

}  // namespace cardless
