#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct Relu : Pointwise<1, Promote::kCommon, kNumbers> {
  static constexpr auto kOp = "aten::relu";
  static auto Apply(auto x) { return Max(0, x); }
};

}  // namespace

CARDLESS_EXPORT(Relu);

}  // namespace cardless
