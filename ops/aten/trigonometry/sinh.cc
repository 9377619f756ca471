#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct Sinh : Pointwise<1, Promote::kFloat> {
  static constexpr auto kOp = "aten::sinh";
  static auto Apply(auto x) { return Library<kCardlessSinh>(x); }
};

}  // namespace

CARDLESS_EXPORT(Sinh);

}  // namespace cardless
