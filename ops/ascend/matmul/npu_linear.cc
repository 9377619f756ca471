// A linear layer on matrices, and its gradient.

#include <array>

#include "core/plugin/invoke.h"

namespace cardless {
namespace {

struct NpuLinear {
  static constexpr auto kOp = "npu::npu_linear";
  static constexpr auto kSignature =
      "(Tensor input, Tensor weight, Tensor? bias=None) -> Tensor";
  static constexpr auto kBackward =
      "input, weight: npu_linear_backward(grad, input, weight); bias: "
      "aten::clone(grad)";
  static constexpr auto kSizes = "resized(input, -1, weight.size(0))";

  static Tensor Plan(Call call, Tensor input, Tensor weight, Tensor bias) {
    call.Check(input.rank() == 2 && weight.rank() == 2,
               "input and weight must be matrices, but have shapes ",
               input.sizes(), " and ", weight.sizes());
    return Invoke(call, "aten::linear", input, weight, bias);
  }
};

struct NpuLinearBackward {
  static constexpr auto kOp = "npu::npu_linear_backward";
  static constexpr auto kSignature =
      "(Tensor grad, Tensor input, Tensor weight) -> (Tensor, Tensor)";
  static constexpr auto kSizes = "input, weight";

  static std::array<Tensor, 2> Plan(Call call, Tensor grad, Tensor input,
                                    Tensor weight) {
    // The first GEMM checks that `grad` is a matrix, before it is transposed.
    return {Invoke(call, "aten::mm", grad, weight),
            Invoke(call, "aten::mm", grad.Arrange({1, 0}), input)};
  }
};

}  // namespace

CARDLESS_EXPORT(NpuLinear, NpuLinearBackward);

}  // namespace cardless
