#include "core/plugin/pointwise.h"
#include "core/plugin/reduction.h"

namespace cardless {
namespace {

struct Differs : Pointwise<2, Promote::kCompare> {
  static auto Apply(auto a, auto b) { return a != b; }
};

struct Equal {
  static constexpr auto kOp = "aten::equal";
  static Value Plan(Call call, Tensor self, Tensor other) {
    if (self.sizes() != other.sizes()) return false;
    if (self.numel() == 0) return true;
    const Tensor any =
        call.Temporary(kCardlessBool, Shape::Filled(self.rank(), 1));
    Reduce<Greatest<kBools>>(call, any, kCardlessBool,
                             {Map<Differs>(call, {self, other})});
    return call.ReadCount(any, 1) == 0;
  }
};

}  // namespace

CARDLESS_EXPORT(Equal);

}  // namespace cardless
