#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct Ndtri : Pointwise<1, Promote::kFloat> {
  static constexpr auto kOp = "aten::special_ndtri";
  static auto Apply(auto x) { return Library<kCardlessNdtri>(x); }
};

}  // namespace

CARDLESS_EXPORT(Ndtri);

}  // namespace cardless
