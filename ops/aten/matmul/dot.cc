#include "core/plugin/reduction.h"

namespace cardless {
namespace {

struct Dot {
  static constexpr auto kOp = "aten::dot aten::vdot";
  static Tensor Plan(Call call, Tensor a, Tensor b) {
    call.Check(a.rank() == 1 && b.rank() == 1, "1D tensors expected, but got ",
               a.rank(), "D and ", b.rank(), "D tensors");
    call.CheckSameDtype(a, b);
    call.Check(a.size(0) == b.size(0), "inconsistent tensor size: ", a.size(0),
               " and ", b.size(0), " elements");
    const Tensor result = call.Result(0, a.dtype(), {});
    Reduce<InnerProduct<kNumbers>>(call, result.Unsqueeze(0), a.dtype(),
                                   {a, b});
    return result;
  }
};

}  // namespace

CARDLESS_EXPORT(Dot);

}  // namespace cardless
