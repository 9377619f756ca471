// The gradient of torch.renorm.

#include <cstdint>

#include "core/plugin/pointwise.h"
#include "core/plugin/reduction.h"
#include "ops/lib/normalization/slice_norms.h"

namespace cardless {
namespace {

struct RenormBackward : OnFloats<6> {
  static constexpr auto kOp = "npu::npu_renorm_backward";
  static constexpr auto kSignature =
      "(Tensor grad, Tensor self, Scalar p, int dim, Scalar maxnorm) -> Tensor";
  static constexpr auto kSizes = "self";

  static auto Apply(auto grad, auto x, auto norm, auto product, auto order,
                    auto most) {
    const auto slope =
        Select((x == 0) | (order == 0), 0,
               CopySign(Library<kCardlessPow>(Abs(x) / norm, order - 1), x));
    const auto inverse = 1 / (norm + kNormGuard);
    return Select(norm > most,
                  most * inverse * (grad - inverse * slope * product), grad);
  }

  static Tensor Plan(Call call, Tensor grad, Tensor self, double order,
                     int64_t dim, double most) {
    call.CheckShape("grad", grad, self.sizes());
    const Tensor result = call.Result(0, self.dtype(), self.sizes());
    const Tensor norms = SliceNorms(call, self, order, dim, most);
    const Tensor products = Reduce<InnerProduct<kFloats>>(
        call, call.Temporary(norms.dtype(), norms.sizes()), norms.dtype(),
        {grad, self});
    return Map<RenormBackward>(call, {grad, self, norms, products, order, most},
                               result);
  }
};

}  // namespace

CARDLESS_EXPORT(RenormBackward);

}  // namespace cardless
