#include <cstdint>

#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct Cross : Pointwise<4, Promote::kExact, kNumbers> {
  static constexpr auto kOp = "aten::linalg_cross";
  static auto Apply(auto a, auto b, auto c, auto d) { return a * b - c * d; }

  static Tensor Plan(Call call, Tensor a, Tensor b, int64_t dim) {
    call.Check(a.rank() == b.rank() && a.rank() > 0,
               "inputs must have the same number of dimensions.");
    const int axis = call.WrapDim(dim, a.rank());
    call.Check(a.size(axis) == 3 && b.size(axis) == 3, "inputs dimension ", dim,
               " must have length 3. Got ", a.size(axis), " and ",
               b.size(axis));
    call.CheckSameDtype(a, b);
    const Tensor result = call.Result(0, a.dtype(), BroadcastShape(a, b));
    const auto at = [&](Tensor vectors, int i) {
      return vectors.Narrow(axis, i % 3, 1);
    };
    for (int i = 0; i < 3; ++i) {
      Map<Cross>(call, {at(a, i + 1), at(b, i + 2), at(a, i + 2), at(b, i + 1)},
                 at(result, i));
    }
    return result;
  }
};

}  // namespace

CARDLESS_EXPORT(Cross);

}  // namespace cardless
