#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct Erfinv : Pointwise<1, Promote::kFloat> {
  static constexpr auto kOp = "aten::erfinv";
  static auto Apply(auto x) { return Library<kCardlessErfinv>(x); }
};

}  // namespace

CARDLESS_EXPORT(Erfinv);

}  // namespace cardless
