#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct Atan : Pointwise<1, Promote::kFloat> {
  static constexpr auto kOp = "aten::atan";
  static auto Apply(auto x) { return Library<kCardlessAtan>(x); }
};

}  // namespace

CARDLESS_EXPORT(Atan);

}  // namespace cardless
