#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct Igammac : OnFloats<2> {
  static constexpr auto kOp = "aten::igammac";
  static auto Apply(auto a, auto x) {
    return Library<kCardlessGammaincc>(a, x);
  }
};

}  // namespace

CARDLESS_EXPORT(Igammac);

}  // namespace cardless
