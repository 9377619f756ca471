#include "ops/aten/matmul/gemm.h"

namespace cardless {
namespace {

struct Addbmm {
  static constexpr auto kOp = "aten::addbmm";
  static Tensor Plan(Call call, Tensor self, Tensor a, Tensor b, Value beta,
                     Value alpha) {
    const Tensor result =
        call.Result(0, a.dtype(), MatmulShape(call, a, b, 3).From(1));
    return Gemm(call, {.depth = 2}, result, self, a.Arrange({1, 0, 2}), b, beta,
                alpha);
  }
};

}  // namespace

CARDLESS_EXPORT(Addbmm);

}  // namespace cardless
