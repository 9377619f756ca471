#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct Hypot : OnFloats<2> {
  static constexpr auto kOp = "aten::hypot";
  static auto Apply(auto a, auto b) { return Library<kCardlessHypot>(a, b); }
};

}  // namespace

CARDLESS_EXPORT(Hypot);

}  // namespace cardless
