#include <cstdint>

#include "core/plugin/invoke.h"
#include "core/plugin/pointwise.h"
#include "core/plugin/reduction.h"

namespace cardless {
namespace {

// The norm of each slice along `dim`, with the rank of `self`.
Tensor SliceNorms(Call call, Tensor self, double order, int64_t dim,
                  double most) {
  call.Check(order > 0, "non-positive-norm not supported");
  call.Check(most >= 0, "expected maxnorm to be >= 0 but got ", most);
  call.Check(self.rank() > 1, "input needs at least 2 dimensions, got ",
             self.rank());
  Shape others;
  for (int other = 0; other < self.rank(); ++other) {
    if (other != call.WrapDim(dim, self.rank())) others.push_back(other);
  }
  return Invoke(call, "aten::linalg_vector_norm", self, order, others, true,
                LaneType(self.dtype()));
}

constexpr double kGuard = 1e-7;

struct Renorm : OnFloats<3> {
  static constexpr auto kOp = "aten::renorm";
  static auto Apply(auto x, auto norm, auto most) {
    return x * Select(norm > most, most / (norm + kGuard), 1);
  }

  static Tensor Plan(Call call, Tensor self, double order, int64_t dim,
                     double most) {
    const Tensor result = call.Result(0, self.dtype(), self.sizes());
    const Tensor norms = SliceNorms(call, self, order, dim, most);
    return Map<Renorm>(call, {self, norms, most}, result);
  }
};

struct RenormBackward : OnFloats<6> {
  static constexpr auto kOp = "npu::npu_renorm_backward";
  static constexpr auto kSignature =
      "(Tensor grad, Tensor self, Scalar p, int dim, Scalar maxnorm) -> Tensor";
  static constexpr auto kSizes = "self";

  static auto Apply(auto grad, auto x, auto norm, auto product, auto order,
                    auto most) {
    const auto slope =
        Select(x == 0, 0,
               CopySign(Library<kCardlessPow>(Abs(x) / norm, order - 1), x));
    const auto inverse = 1 / (norm + kGuard);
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

CARDLESS_EXPORT(Renorm, RenormBackward);

}  // namespace cardless
