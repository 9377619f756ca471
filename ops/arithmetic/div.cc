#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct Div : Pointwise<2, Promote::kFloat> {
  static constexpr auto kOp = "aten::div.Tensor";
  static auto Apply(auto a, auto b) { return a / b; }
};

}  // namespace

CARDLESS_EXPORT(Div);

}  // namespace cardless
