#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct LogarithmOfOnePlus : Pointwise<1, Promote::kFloat> {
  static constexpr auto kOp = "aten::log1p";
  static auto Apply(auto x) { return Log1p(x); }
};

}  // namespace

CARDLESS_EXPORT(LogarithmOfOnePlus);

}  // namespace cardless
