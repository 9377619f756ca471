#include <array>

#include "ops/lib/normalization/standardize.h"
#include "ops/lib/normalization/trailing.h"

namespace cardless {
namespace {

struct LayerNorm {
  static constexpr auto kOp = "aten::native_layer_norm";
  static std::array<Tensor, 3> Plan(Call call, Tensor input, const Shape& sizes,
                                    Tensor weight, Tensor bias, double eps) {
    const Trailing trailing(call, input, sizes);
    ParameterDtype(call, input, weight, bias);
    const Tensor output = call.Result(0, input.dtype(), input.sizes());
    Rows rows(call, input, trailing.RowSizes());
    const auto [mean, rstd] = Standardize(
        call, rows, output, input, trailing.Broadcast("weight", weight),
        trailing.Broadcast("bias", bias), trailing.RowSizes(), eps);
    rows.Launch();
    // The CPU gives an empty row a mean of 0, and not NaN.
    if (sizes.Product() == 0) Fill<kFloats>(call, mean, 0);
    // The card keeps the statistics in fp32. The CPU rounds them to the
    // parameters' dtype, which costs the gradients much of their precision.
    return {output, mean, rstd};
  }
};

}  // namespace

CARDLESS_EXPORT(LayerNorm);

}  // namespace cardless
