#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct Log10 : Pointwise<1, Promote::kFloat> {
  static constexpr auto kOp = "aten::log10";
  static auto Apply(auto x) { return Library<kCardlessLog10>(x); }
};

}  // namespace

CARDLESS_EXPORT(Log10);

}  // namespace cardless
