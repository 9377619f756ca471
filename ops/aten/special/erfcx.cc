#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct Erfcx : Pointwise<1, Promote::kFloat> {
  static constexpr auto kOp = "aten::special_erfcx";
  static auto Apply(auto x) { return Library<kCardlessErfcx>(x); }
};

}  // namespace

CARDLESS_EXPORT(Erfcx);

}  // namespace cardless
