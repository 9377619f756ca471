#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct Acos : Pointwise<1, Promote::kFloat> {
  static constexpr auto kOp = "aten::acos";
  static auto Apply(auto x) { return Library<kCardlessAcos>(x); }
};

}  // namespace

CARDLESS_EXPORT(Acos);

}  // namespace cardless
