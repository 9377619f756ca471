#include <array>

#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct LogSigmoid : Pointwise<1, Promote::kExact, kFloats> {
  static constexpr auto kOp = "aten::log_sigmoid_forward";
  static auto Apply(auto x) {
    const auto buffer = Exp(-Abs(x));
    return std::array{Min(0, x) - Log1p(buffer), buffer};
  }
};

}  // namespace

CARDLESS_EXPORT(LogSigmoid);

}  // namespace cardless
