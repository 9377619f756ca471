#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct PromotedFirst : OnFloats<2> {
  static auto Apply(auto first, auto /*second*/) { return first; }
};

// This uses arithmetic instead of incrementing the bits, because fp16 and bf16
// are computed in fp32, where the neighbor of a value is a different one.
struct Nextafter : OnFloats<2> {
  static constexpr auto kOp = "aten::nextafter";
  template <typename V>
  static V Apply(V from, V to, V epsilon, V tiniest, V greatest) {
    const auto gap_above = [&](V x) {
      return Max((x & Highest<V>()) * epsilon, tiniest);
    };
    const V size = Abs(from);
    const V larger = size + gap_above(size);
    const V smaller = Min(size - gap_above(size * (1 - epsilon / 2)), greatest);
    const V next =
        CopySign(Select((to > from) ^ (from < 0), larger, smaller), from);
    const V moved = Select(from == 0, CopySign(tiniest, to), next);
    return Select((from < to) | (from > to), moved,
                  Select(from == to, to, from + to));
  }

  static Tensor Plan(Call call, Tensor self, Tensor other) {
    if (self.dtype() != other.dtype())
      self = Map<PromotedFirst>(call, {self, other});
    const auto [epsilon, tiniest, greatest] = LimitsOf(self.dtype());
    return Map<Nextafter>(call, {self, other, epsilon, tiniest, greatest},
                          call.Destination());
  }
};

}  // namespace

CARDLESS_EXPORT(Nextafter);

}  // namespace cardless
