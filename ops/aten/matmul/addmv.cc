#include "ops/aten/matmul/gemm.h"

namespace cardless {
namespace {

struct Addmv {
  static constexpr auto kOp = "aten::addmv";
  static Tensor Plan(Call call, Tensor self, Tensor matrix, Tensor vector,
                     Value beta, Value alpha) {
    call.Check(matrix.rank() == 2 && vector.rank() == 1,
               "vector + matrix @ vector expected, got shapes ", self.sizes(),
               ", ", matrix.sizes(), " and ", vector.sizes());
    const Tensor column = vector.Unsqueeze(1);
    const Tensor result = call.Result(
        0, matrix.dtype(), MatmulShape(call, matrix, column, 2).First(1));
    Gemm(call, {}, result.Unsqueeze(1),
         self.Expand(result.sizes()).Unsqueeze(1), matrix, column, beta, alpha);
    return result;
  }
};

}  // namespace

CARDLESS_EXPORT(Addmv);

}  // namespace cardless
