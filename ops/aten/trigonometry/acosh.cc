#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct Acosh : Pointwise<1, Promote::kFloat> {
  static constexpr auto kOp = "aten::acosh";
  static auto Apply(auto x) { return Library<kCardlessAcosh>(x); }
};

}  // namespace

CARDLESS_EXPORT(Acosh);

}  // namespace cardless
