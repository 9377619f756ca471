#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct FillScalar {
  static constexpr auto kOp = "aten::fill_.Scalar";
  static constexpr bool kOnlyMoves = true;
  static Tensor Plan(Call call, Tensor self, Value value) {
    return Fill(call, self, value);
  }
};

struct FillTensor {
  static constexpr auto kOp = "aten::fill_.Tensor";
  static constexpr bool kOnlyMoves = true;
  static Tensor Plan(Call call, Tensor self, Tensor value) {
    call.Check(
        value.rank() == 0,
        "fill_ only supports 0-dimension value tensor but got tensor with ",
        value.rank(), " dimensions.");
    return call.Copy(self, value);
  }
};

}  // namespace

CARDLESS_EXPORT(FillScalar, FillTensor);

}  // namespace cardless
