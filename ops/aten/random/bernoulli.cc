#include "core/plugin/pointwise.h"
#include "ops/aten/random/draw.h"
#include "ops/lib/common/interval.h"

namespace cardless {
namespace {

struct Bernoulli {
  static constexpr auto kOp = "aten::bernoulli_.float";
  static Tensor Plan(Call call, Tensor self, double p, Value /*generator*/) {
    call.Check(p >= 0 && p <= 1,
               "bernoulli_ expects p to be in [0, 1], but got p=", p);
    return Draw<kAnyDtype>(call, self, BernoulliFormula(p));
  }
};

struct BernoulliOfTensor : Pointwise<2, Promote::kCompare, kFloats> {
  static constexpr auto kOp = "aten::bernoulli_.Tensor";

  static auto Apply(auto u, auto p) { return u < p; }

  static Tensor Plan(Call call, Tensor self, Tensor p, Value /*generator*/) {
    if (self.numel() == 0) return self;
    const Tensor units =
        DrawTemporary(call, p.dtype(), self.sizes(), UniformFormula(0, 1));
    CheckInterval(call, p, 0, 1, "bernoulli_ expects p to be in [0, 1]");
    return Map<BernoulliOfTensor>(call, {units, p}, self);
  }
};

struct BernoulliOut {
  static constexpr auto kOp = "aten::bernoulli.out";
  static Tensor Plan(Call call, Tensor p, Value generator) {
    const Tensor result = call.Result(0, call.Destination().dtype(), p.sizes());
    return BernoulliOfTensor::Plan(call, result, p, generator);
  }
};

}  // namespace

CARDLESS_EXPORT(Bernoulli, BernoulliOfTensor, BernoulliOut);

}  // namespace cardless
