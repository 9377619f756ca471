// The vendor's name for Mish, and its gradient.

#include "core/plugin/invoke.h"

namespace cardless {
namespace {

struct NpuMish {
  static constexpr auto kOp = "npu::npu_mish";
  static constexpr auto kSignature = "(Tensor self) -> Tensor";
  static constexpr auto kBackward = "self: npu_mish_backward(grad, self)";
  static constexpr auto kSizes = "self";
  static Tensor Plan(Call call, Tensor self) {
    return Invoke(call, "aten::mish", self);
  }
};

struct NpuMishBackward {
  static constexpr auto kOp = "npu::npu_mish_backward";
  static constexpr auto kSignature = "(Tensor grad, Tensor input) -> Tensor";
  static constexpr auto kSizes = "broadcast(grad, input)";
  static Tensor Plan(Call call, Tensor grad, Tensor input) {
    return Invoke(call, "aten::mish_backward", grad, input);
  }
};

}  // namespace

CARDLESS_EXPORT(NpuMish, NpuMishBackward);

}  // namespace cardless
