#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct Log2 : Pointwise<1, Promote::kFloat> {
  static constexpr auto kOp = "aten::log2";
  static auto Apply(auto x) { return Library<kCardlessLog2>(x); }
};

}  // namespace

CARDLESS_EXPORT(Log2);

}  // namespace cardless
