#include <array>
#include <cstdint>
#include <optional>

#include "core/plugin/dims.h"

namespace cardless {
namespace {

struct Aminmax {
  static constexpr auto kOp = "aten::aminmax";
  static constexpr bool kOnlyMoves = true;
  static std::array<Tensor, 2> Plan(Call call, Tensor self,
                                    std::optional<int64_t> dim, bool keepdim) {
    const ReducedDims reduced(call, self, dim ? Shape{*dim} : Shape(), keepdim);
    reduced.CheckNotEmpty();
    const Dtype dtype = self.dtype();
    return {
        reduced.Apply<Least<kAnyDtype>>(dtype),
        reduced.ApplyTo<Greatest<kAnyDtype>>(reduced.Result(1, dtype), dtype)};
  }
};

}  // namespace

CARDLESS_EXPORT(Aminmax);

}  // namespace cardless
