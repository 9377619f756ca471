#include <cstdint>

#include "core/plugin/invoke.h"
#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct Renorm : OnFloats<3> {
  static constexpr auto kOp = "aten::renorm";
  static auto Apply(auto x, auto norm, auto most) {
    return x * Select(norm > most, most / (norm + 1e-7), 1);
  }

  static Tensor Plan(Call call, Tensor self, double order, int64_t dim,
                     double most) {
    call.Check(order > 0, "non-positive-norm not supported");
    call.Check(most >= 0, "expected maxnorm to be >= 0 but got ", most);
    call.Check(self.rank() > 1, "input needs at least 2 dimensions, got ",
               self.rank());
    Shape others;
    for (int other = 0; other < self.rank(); ++other) {
      if (other != call.WrapDim(dim, self.rank())) others.push_back(other);
    }
    const Tensor norm = Invoke(call, "aten::linalg_vector_norm", self, order,
                               others, true, LaneType(self.dtype()));
    return Map<Renorm>(call, {self, norm, most},
                       call.Result(0, self.dtype(), self.sizes()));
  }
};

}  // namespace

CARDLESS_EXPORT(Renorm);

}  // namespace cardless
