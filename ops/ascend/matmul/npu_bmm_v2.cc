#include <array>

#include "core/plugin/invoke.h"

namespace cardless {
namespace {

// Computes torch.matmul. If `output_sizes` is not empty, the result is reshaped
// or summed to that shape.
struct BmmV2 {
  static constexpr auto kOp = "npu::npu_bmmV2";
  static constexpr auto kSignature =
      "(Tensor self, Tensor mat2, int[] output_sizes) -> Tensor";
  static constexpr auto kBackward =
      "self, mat2: _npu_bmm_v2_backward(grad, self, mat2)";
  static constexpr auto kSizes = "output_sizes or self @ mat2";
  static Tensor Plan(Call call, Tensor self, Tensor mat2, const Shape& sizes) {
    const Tensor product = Invoke(call, "aten::matmul", self, mat2);
    if (sizes.size() == 0) return product;
    return Invoke(call,
                  sizes.Product() == product.numel() ? "aten::reshape"
                                                     : "aten::sum_to_size",
                  product, sizes);
  }
};

// The gradients keep the result's batch dimensions. Autograd sums them to the
// shapes of the inputs.
struct BmmV2Backward {
  static constexpr auto kOp = "npu::_npu_bmm_v2_backward";
  static constexpr auto kSignature =
      "(Tensor grad, Tensor self, Tensor mat2) -> (Tensor, Tensor)";
  static constexpr auto kSizes =
      "batch = broadcast(self.shape[:-2], mat2.shape[:-2])\n"
      "tuple([*batch, *[1, *x.shape][-2:]] for x in (self, mat2))";
  static std::array<Tensor, 2> Plan(Call call, Tensor grad, Tensor self,
                                    Tensor mat2) {
    call.Check(self.rank() > 0 && mat2.rank() > 0,
               "`self` and `mat2` need at least 1 dimension");
    const auto turned = [&](Tensor x) { return Invoke(call, "aten::mT", x); };
    const Tensor a = self.rank() == 1 ? self.Unsqueeze(0) : self;
    const Tensor b = mat2.rank() == 1 ? mat2.Unsqueeze(1) : mat2;
    Shape sizes = BroadcastShape(a, b);
    sizes[-2] = a.size(-2);
    sizes[-1] = b.size(-1);
    grad = grad.numel() == sizes.Product() ? call.Reshape(grad, sizes)
                                           : grad.Expand(sizes);
    const Tensor grad_b = Invoke(call, "aten::matmul", turned(a), grad);
    return {Invoke(call, "aten::matmul", grad, turned(b)),
            mat2.rank() == 1 ? turned(grad_b) : grad_b};
  }
};

}  // namespace

CARDLESS_EXPORT(BmmV2, BmmV2Backward);

}  // namespace cardless
