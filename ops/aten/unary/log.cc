#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct Logarithm : Pointwise<1, Promote::kFloat> {
  static constexpr auto kOp = "aten::log";
  static auto Apply(auto x) { return Log(x); }
};

}  // namespace

CARDLESS_EXPORT(Logarithm);

}  // namespace cardless
