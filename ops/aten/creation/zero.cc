#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct Zero {
  static constexpr auto kOp = "aten::zero_";
  static Tensor Plan(Call call, Tensor self) { return Fill(call, self, 0); }
};

}  // namespace

CARDLESS_EXPORT(Zero);

}  // namespace cardless
