#include <optional>

#include "ops/aten/arithmetic/division.h"

namespace cardless {
namespace {

struct Div : Pointwise<2, Promote::kFloat> {
  static constexpr auto kOp = "aten::div.Tensor";
  static auto Apply(auto a, auto b) { return a / b; }
};

struct RoundingDiv : Pointwise<2, Promote::kCommon, kNumbers> {
  static constexpr auto kOp = "aten::div.Tensor_mode";
  static auto Apply(auto a, auto b) { return TruncatedQuotient(a, b); }

  static Tensor Plan(Call call, Tensor self, Tensor other,
                     std::optional<Text> mode) {
    if (!mode) return Map<Div>(call, {self, other}, call.Destination());
    if (*mode == "floor") return Divide<FlooredDivision>(call, self, other);
    call.Check(*mode == "trunc",
               "div expected rounding_mode to be one of None, 'trunc', or "
               "'floor' but found '",
               *mode, "'");
    return Divide<RoundingDiv>(call, self, other);
  }
};

}  // namespace

CARDLESS_EXPORT(Div, RoundingDiv);

}  // namespace cardless
