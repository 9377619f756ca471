// GeGLU, value * gelu(gate). It also returns gelu(gate), which its gradient
// needs.

#include <array>
#include <cstdint>

#include "ops/lib/activation/gated_parts.h"
#include "ops/lib/activation/gelu.h"
#include "ops/lib/common/refusals.h"

namespace cardless {
namespace {

struct Product : OnFloats<2> {
  static auto Apply(auto a, auto b) { return a * b; }
};

template <typename Distribution>
struct GateGradientOf : OnFloats<3> {
  static auto Apply(auto grad, auto value, auto gate) {
    return GeluGradientOf<Distribution>::Apply(grad * value, gate);
  }
};

bool MeansTanh(Call call, int64_t approximate) {
  AcceptValues(call, "approximate", approximate, {0, 1});
  return approximate == 1;
}

struct Geglu {
  static constexpr auto kOp = "npu::npu_geglu";
  static constexpr auto kSignature =
      "(Tensor self, int dim=-1, int approximate=1, bool activate_left=False) "
      "-> (Tensor, Tensor)";
  static constexpr auto kBackward =
      "self: npu_geglu_grad(grad, self, result1, dim, approximate, "
      "activate_left)";
  static constexpr auto kSizes = "resized(self, dim, self.size(dim) // 2)";

  static std::array<Tensor, 2> Plan(Call call, Tensor self, int64_t dim,
                                    int64_t approximate, bool activate_left) {
    AcceptDtypes(call, "self", self, kFloats);
    const GatedParts input(call, self, dim, activate_left);
    const Tensor gelu =
        MapGelu<GeluOf>(call, MeansTanh(call, approximate), {input.gate},
                        call.Result(1, self.dtype(), input.gate.sizes()));
    return {Map<Product>(call, {input.value, gelu},
                         call.Result(0, self.dtype(), gelu.sizes())),
            gelu};
  }
};

struct GegluGrad {
  static constexpr auto kOp = "npu::npu_geglu_grad";
  static constexpr auto kSignature =
      "(Tensor grad_output, Tensor self, Tensor gelu, int dim=-1, int "
      "approximate=1, bool activate_left=False) -> Tensor";
  static constexpr auto kSizes = "self";

  static Tensor Plan(Call call, Tensor grad, Tensor self, Tensor gelu,
                     int64_t dim, int64_t approximate, bool activate_left) {
    AcceptDtypes(call, "self", self, kFloats);
    const GatedParts input(call, self, dim, activate_left);
    AcceptLike(call, "grad_output", grad, "self", input.value);
    AcceptLike(call, "gelu", gelu, "self", input.value);
    const Tensor result = call.Result(0, self.dtype(), self.sizes());
    const GatedParts output(call, result, dim, activate_left);
    Map<Product>(call, {grad, gelu}, output.value);
    MapGelu<GateGradientOf>(call, MeansTanh(call, approximate),
                            {grad, input.value, input.gate}, output.gate);
    return result;
  }
};

}  // namespace

CARDLESS_EXPORT(Geglu, GegluGrad);

}  // namespace cardless
