#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct Erfc : Pointwise<1, Promote::kFloat> {
  static constexpr auto kOp = "aten::erfc";
  static auto Apply(auto x) { return Library<kCardlessErfc>(x); }
};

}  // namespace

CARDLESS_EXPORT(Erfc);

}  // namespace cardless
