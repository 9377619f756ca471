#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct Atan2 : Pointwise<2, Promote::kFloat> {
  static constexpr auto kOp = "aten::atan2";
  static auto Apply(auto y, auto x) { return Library<kCardlessAtan2>(y, x); }
};

}  // namespace

CARDLESS_EXPORT(Atan2);

}  // namespace cardless
