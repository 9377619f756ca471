#include "ops/softmax/softmax.h"

namespace cardless {
namespace {

struct Softmax : SoftmaxPasses<Softmax, SumOfExponentials> {
  static constexpr auto kOp = "aten::_softmax";
  static auto Apply(auto x, auto max, auto sum) { return Exp(x - max) / sum; }
};

}  // namespace

CARDLESS_EXPORT(Softmax);

}  // namespace cardless
